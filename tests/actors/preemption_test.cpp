// What running out of KV blocks costs, and that it changes no token.
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// Four blocks. The elder needs its second in step 10, by when the younger has computed 40
/// positions in the other three. The elder takes two of those before it ends in step 30.
struct Contest {
  explicit Contest(int depth)
      : lag(depth - 1),  // With two steps in flight the younger joins in step 3, not 2.
        rig({.steps_in_flight = depth, .num_blocks = 4, .admission = AdmissionPolicy::optimistic}),
        elder(enter(request_for(letters(8), 30))),
        younger(enter(request_for(letters(33 + lag, 1), 10 - lag))) {}

  const Client& enter(Request request) {
    const Client& client = rig.submit(std::move(request));
    rig.settle();
    return client;
  }

  int lag;
  Rig rig;
  const Client& elder;
  const Client& younger;
};

TEST_CASE("preempted with 40 positions computed and 16 still cached, a choice recomputes 24") {
  Contest contest(GENERATE(1, 2));
  Rig& rig = contest.rig;
  rig.steps(9);
  CHECK(rig.value("vllm:num_requests_preempted") == 1);
  CHECK(rig.value("vllm:num_requests_waiting") == 1);
  CHECK(rig.value("vllm:num_requests_running") == 1);
  CHECK(rig.value("troupe_choices_waiting", {{"reason", "preempted"}}) == 1);
  rig.run();

  const int lag = contest.lag;
  const Timeline& timeline = contest.younger.record->timeline;
  CHECK(timeline.num_preemptions == 1);
  CHECK(timeline.recomputed_tokens == 24);
  CHECK(ms(timeline.queue_time()) == 50);
  CHECK(ms(timeline.arrival_to_first_token()) == 100 + 50 * lag);
  CHECK(ms(timeline.preempted_time()) == 1500 - 450);
  CHECK(ms(timeline.max_itl) == 1550 - 450);
  CHECK(ms(timeline.generation_time()) == 1500 - 50 * lag);
  CHECK(ms(timeline.e2e_time()) == 1600);
  CHECK(contest.younger.choices[0].tokens ==
        follow(mixed_letter, letters(33 + lag, 1), 0, 10 - lag));
  CHECK(ms(contest.elder.record->timeline.e2e_time()) == 1500);
  CHECK(rig.value("troupe_computed_tokens_total", {{"kind", "recompute"}}) == 24);
  CHECK(rig.value("troupe_choice_preempted_seconds") == Approx(1.05));
  CHECK(rig.count("vllm:time_to_first_token_seconds") == 2);
  CHECK(rig.value("vllm:prefix_cache_hits_total") == 0);
  rig.check_identities();
}

TEST_CASE("an abort closes an open preemption") {
  Contest contest(GENERATE(1, 2));
  contest.rig.steps(12);
  contest.rig.cancel(contest.younger);
  CHECK(contest.rig.value("vllm:num_requests_preempted") == 0);
  const Timeline& timeline = contest.younger.record->timeline;
  CHECK(ms(timeline.preempted_time()) == 600 - 450);
  CHECK(ms(timeline.e2e_time()) == 600);
  CHECK(timeline.recomputed_tokens == 0);
  contest.rig.run();
  contest.rig.check_identities();
}

TEST_CASE("four choices preempted during prefill count four times and give their own tokens") {
  // The wave fits when admitted, at 1 + 4 + 3 blocks. Before its prompt is done the elder takes
  // one.
  const int depth = GENERATE(1, 2);
  Rig rig({.steps_in_flight = depth,
           .num_blocks = 8,
           .max_num_batched_tokens = 16,
           .enable_prefix_caching = false,
           .admission = AdmissionPolicy::optimistic});
  rig.submit(request_for(letters(14 - depth, 2), 12));
  rig.settle();
  const Client& wave = rig.submit(request_for(letters(60, 1), 2, 4));
  rig.run();

  for (const ChoiceRecord& choice : wave.record->choices) {
    CHECK(wave.choices[choice.index].tokens ==
          follow(mixed_letter, letters(60, 1), choice.index, 2));
    CHECK(choice.timeline.num_preemptions == 1);
    CHECK(choice.timeline.stalls.at(0).start < *choice.timeline.first_token);
    CHECK(ms(choice.timeline.queue_time()) == 50);
    // Three chunks of 15 were thrown away.
    CHECK(choice.timeline.recomputed_tokens == (choice.index == 0 ? 45 : 0));
  }
  CHECK(rig.value("vllm:num_preemptions_total") == 4);
  rig.check_identities();
}

TEST_CASE("distinct prompts under heavy preemption make no prefix-cache hit") {
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 12,
           .admission = AdmissionPolicy::optimistic});
  std::vector<const Client*> clients(12);
  for (int i = 0; i < 12; ++i) clients[i] = &rig.submit(request_for(letters(20, i), 60));
  rig.steps(3);
  CHECK(rig.value("troupe_choices_waiting", {{"reason", "kv"}}) == 6);
  rig.run();

  for (int i = 0; i < 12; ++i)
    CHECK(clients[i]->choices[0].tokens == follow(mixed_letter, letters(20, i), 0, 60));
  CHECK(rig.value("vllm:num_preemptions_total") >= 6 - 2);  // Six start; two fit at full length.
  CHECK(rig.value("vllm:prefix_cache_queries_total") == 12 * 20);
  CHECK(rig.value("vllm:prefix_cache_hits_total") == 0);
  rig.check_identities();
}

TEST_CASE("choices that each need the whole cache finish one after another") {
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 3,
           .admission = GENERATE(AdmissionPolicy::forecast, AdmissionPolicy::optimistic)});
  const Client& client = rig.submit(request_for(letters(18), 30, 3));
  rig.run();
  for (int i = 0; i < 3; ++i)
    CHECK(client.choices[i].tokens == follow(mixed_letter, letters(18), i, 30));
  rig.check_identities();
}

}  // namespace
}  // namespace troupe::test
