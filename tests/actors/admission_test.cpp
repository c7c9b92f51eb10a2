// Who starts when: the forecast, and priorities.
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

Request with_priority(std::int64_t priority, Request request) {
  request.priority = priority;
  return request;
}

/// Each choice gives letters up to z and then the end token, so its prompt sets its length.
TokenId up_to_z(const std::vector<TokenId>& context, float /*uniform*/) {
  return context.back() + 1;
}

double waiting_for(Rig& rig, const char* reason) {
  return rig.value("troupe_choices_waiting", {{"reason", reason}});
}

TEST_CASE("a choice that fits now but not to its end waits, for KV, and nothing is preempted") {
  // Each grows to 8 + 56 positions, which is four blocks.
  Rig rig({.steps_in_flight = GENERATE(1, 2), .num_blocks = 8});
  const Client& client = rig.submit(request_for(letters(8), 57, 3));
  rig.steps(1);
  CHECK(rig.value("vllm:num_requests_running") == 2);
  CHECK(rig.value("troupe_kv_blocks", {{"state", "used"}}) == 2);
  CHECK(waiting_for(rig, "kv") == 1);
  CHECK(waiting_for(rig, "slots") == 0);
  rig.run();
  CHECK(rig.value("vllm:num_preemptions_total") == 0);
  for (int i = 0; i < 3; ++i)
    CHECK(client.choices[i].tokens == follow(mixed_letter, letters(8), i, 57));
  rig.check_identities();
}

TEST_CASE(
    "a choice starts as soon as the one before will have gone by the time it needs the room") {
  // The first ends in step 57 with four of the five blocks. The second has 8 positions in its first
  // step and 16 in its ninth, so that may be step 57: it starts in step 49.
  Rig rig({.num_blocks = 5});
  rig.submit(request_for(letters(8), 57));
  const Client& second = rig.submit(request_for(letters(8, 1), 57));
  rig.run();
  CHECK(ms(second.record->timeline.queue_time()) == 48 * 50);
  CHECK(rig.value("vllm:num_preemptions_total") == 0);
}

TEST_CASE("the forecast allows for the steps that a prompt shares with one before it") {
  // The prompts take 7 blocks each, and the stream needs its second in step 10. At 20 tokens a step
  // the second prompt would have gone by then, but it is read after the first, until step 12.
  Rig rig({.num_blocks = 1 + 7 + 7, .max_num_seqs = 3, .max_num_batched_tokens = 21});
  for (Request request : {request_for(letters(8), 20), request_for(letters(100, 1), 9),
                          request_for(letters(100, 2), 1)}) {
    request.ignore_eos = true;
    rig.submit(std::move(request));
  }
  rig.run();
  CHECK(rig.value("vllm:num_preemptions_total") == 0);
  rig.check_identities();
}

TEST_CASE("a backlog of one length is spaced out, unless sharing its prompts lets it all fit") {
  // Each grows from one block to four, so four at a time, the nine would take three rounds.
  Rig rig({.num_blocks = 18});
  Request request = request_for(letters(16), 49);
  for (int variant = 1; variant < 9; ++variant) request.prompts.push_back({letters(16, variant)});
  const Client& spaced = rig.submit(request);
  rig.run();
  // At a mean of 3 blocks six fit, so one may start every 49 / 6 steps.
  CHECK(ms(spaced.record->choices[1].timeline.queue_time()) == 8 * 50);

  // 2 x (2 blocks of prompt + 3 x 2 of output).
  request = request_for(letters(32), 33, 3);
  request.prompts.push_back({letters(32, 20)});
  request.ignore_eos = true;
  const Client& together = rig.submit(request);
  rig.run();
  CHECK(ms(together.record->timeline.e2e_time()) == 33 * 50);
  CHECK(rig.value("vllm:num_preemptions_total") == 0);
}

TEST_CASE("blocks that choices share count once in the forecast") {
  // Four blocks of prompt, and two more for each choice.
  Rig rig({.num_blocks = 4 + 3 * 2});
  if (GENERATE(true, false)) {
    rig.submit(request_for(letters(65), 32, 4));
  } else {
    rig.submit(request_for(letters(65), 32));
    for (int i = 0; i < 3; ++i) {
      rig.steps(1);
      rig.submit(request_for(letters(65), 32));
    }
  }
  rig.steps(2);
  CHECK(rig.value("vllm:num_requests_running") == 3);
  CHECK(waiting_for(rig, "kv") == 1);
  rig.run();
  CHECK(rig.value("vllm:num_preemptions_total") == 0);
  rig.check_identities();
}

TEST_CASE(
    "with the whole context allowed, 256 tokens are expected until shorter outputs are seen") {
  // 1 + 255 positions are 16 blocks.
  Rig rig({.num_blocks = 32, .script = up_to_z});
  const Request request{.prompts = {Prompt{std::vector<TokenId>{16}}}, .n = 8};
  rig.submit(request);
  rig.steps(1);
  CHECK(rig.value("vllm:num_requests_running") == 2);
  rig.run();
  const Client& later = rig.submit(request);
  rig.run();
  CHECK(ms(later.record->timeline.e2e_time()) == 10 * 50);

  // Those that ignore the end token are sure to reach max_tokens, whatever others did.
  Request endless = request;
  endless.ignore_eos = true;
  rig.submit(endless);
  rig.steps(1);
  CHECK(rig.value("vllm:num_requests_running") == 1);
}

TEST_CASE("choices that outlive their prediction are preempted, and give the same tokens") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .num_blocks = 34});
  const Client& client = rig.submit(request_for(letters(8), 300, 2));
  rig.run();
  CHECK(client.record->choices[1].timeline.num_preemptions == 1);
  for (int i = 0; i < 2; ++i)
    CHECK(client.choices[i].tokens == follow(mixed_letter, letters(8), i, 300));
  rig.check_identities();
}

TEST_CASE("a request that needs the whole cache is not starved by a stream of small ones") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .num_blocks = 8});
  const Client* large = nullptr;
  std::vector<const Client*> later;
  for (int i = 0; i < 60; ++i) {
    if (i == 10) large = &rig.submit(request_for(letters(120), 8));
    const Client& small = rig.submit(request_for(letters(4, 1 + i % 20), 5));
    if (large != nullptr) later.push_back(&small);
    rig.steps(1);
  }
  REQUIRE(large->record);
  CHECK(ms(large->record->timeline.queue_time()) <= (5 + 1) * 50);  // For those that had started.
  rig.run();
  for (const Client* small : later)
    CHECK(*small->record->timeline.scheduled >= *large->record->timeline.scheduled);
  rig.check_identities();
}

TEST_CASE("the lowest priority value starts first, and ties go by arrival") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .max_num_seqs = 1});
  std::vector<const Client*> clients;
  for (const int priority : {-9, 2, 0, -1, 2, 0}) {
    clients.push_back(&rig.submit(with_priority(priority, request_for(letters(4), 2))));
    rig.settle();
  }
  rig.run();
  for (int finished = 0; const int index : {0, 3, 2, 5, 1, 4})
    CHECK(ms(clients[index]->record->timeline.e2e_time()) == 100 * ++finished);
  rig.check_identities();
}

TEST_CASE(
    "an urgent choice is not held back by others' growth; the least important youngest pays") {
  // Each grows to four blocks. The first three fit to their ends, and so would the urgent one
  // alone.
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 12,
           .admission = GENERATE(AdmissionPolicy::forecast, AdmissionPolicy::optimistic)});
  std::vector<const Client*> clients;
  for (int variant = 0; const int priority : {5, 5, 1, 0}) {
    clients.push_back(&rig.submit(with_priority(priority, request_for(letters(8, variant++), 57))));
    rig.steps(2);
  }
  rig.run();
  CHECK(ms(clients[3]->record->timeline.queue_time()) == 50);
  for (int i = 0; i < 4; ++i) {
    CHECK(clients[i]->record->timeline.num_preemptions == (i == 1 ? 1 : 0));
    CHECK(clients[i]->choices[0].tokens == follow(mixed_letter, letters(8, i), 0, 57));
  }
  rig.check_identities();
}

TEST_CASE("after a reset, nothing from before is found, cached or still in use, on any replica") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .num_replicas = GENERATE(1, 2)});
  rig.submit(request_for(letters(40, 1), 1));
  rig.submit(request_for(letters(40, 2), 1));
  rig.run();
  const Client& running = rig.submit(request_for(letters(40), 30));
  rig.steps(2);
  CHECK(rig.value("troupe_kv_blocks", {{"state", "cached"}}) == 4);
  rig.reset_prefix_cache();
  CHECK(rig.value("troupe_kv_blocks", {{"state", "cached"}}) == 0);
  for (int variant = 0; variant < 3; ++variant) rig.submit(request_for(letters(40, variant), 1));
  rig.run();
  CHECK(rig.value("vllm:prefix_cache_hits_total") == 0);
  CHECK(running.choices[0].tokens == follow(mixed_letter, letters(40), 0, 30));

  const Client& again = rig.submit(request_for(letters(40, 1), 1));
  rig.run();
  CHECK(again.record->cached_tokens == 32);
  rig.check_identities();
}

}  // namespace
}  // namespace troupe::test
