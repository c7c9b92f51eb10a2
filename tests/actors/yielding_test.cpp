// A choice gives up its slot for another's sake, and keeps its blocks.
#include <cmath>

#include "tests/actors/traffic.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

Request of_tenant(const std::string& tenant, Request request) {
  request.tenant = tenant;
  return request;
}

int steps_to_first_token(Rig& rig, const Client& client) {
  int count = 0;
  for (; client.first_seen.empty(); ++count) rig.steps(1);
  return count;
}

void check_undisturbed(const Client& client, const std::vector<TokenId>& prompt, int length) {
  REQUIRE(client.record);
  CHECK(client.record->timeline.num_preemptions == 0);
  int num_wrong = 0;
  for (int seed = 0; const Client::Choice& choice : client.choices)
    num_wrong += choice.tokens != follow(mixed_letter, prompt, seed++, length) ? 1 : 0;
  CHECK(num_wrong == 0);
}

TEST_CASE(
    "a 4-token request behind n = 1,024 starts within five steps, and nothing is recomputed") {
  const SchedulingPolicy policy = GENERATE(SchedulingPolicy::fair, SchedulingPolicy::priority);
  const std::string tenant = GENERATE("big", "other");
  // The long prompt is still being read, while its siblings hold the slots.
  const auto [prompt_size, budget] =
      GENERATE(std::pair(8, 256), std::pair(8, 512), std::pair(300, 512));
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 4096,
           .max_num_seqs = 256,
           .max_num_batched_tokens = budget,
           .queue = {.max_choices = 2000, .max_prompt_tokens = 2000, .allows_priority = true},
           .long_prefill_token_threshold = 20,
           .policy = policy});
  const Client& big = rig.submit(of_tenant("big", request_for(letters(prompt_size), 12, 1024)));
  rig.steps(2);
  REQUIRE(rig.value("vllm:num_requests_running") == 256);
  Request request = of_tenant(tenant, request_for(letters(4, 1), 4));
  if (policy == SchedulingPolicy::priority) request.priority = -1;
  const Client& small = rig.submit(request);
  // With as many slots as tokens in a step, its prompt is read a token at a time.
  CHECK(steps_to_first_token(rig, small) <= (budget == 256 ? 5 + 3 : 5));
  rig.run();
  CHECK(ms(small.record->timeline.queue_time()) < 5 * 50);
  check_undisturbed(small, letters(4, 1), 4);
  CHECK(big.choices[255].tokens == follow(mixed_letter, letters(prompt_size), 255, 12));
  CHECK(rig.value("troupe_computed_tokens_total", {{"kind", "recompute"}}) == 0);
  rig.check_identities();
}

TEST_CASE("a small request starts within five steps however many large ones are ahead of it") {
  const auto [num_slots, num_large] =
      GENERATE(std::pair(16, 2), std::pair(32, 2), std::pair(64, 4), std::pair(4, 6));
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 1024,
           .max_num_seqs = num_slots,
           .policy = SchedulingPolicy::fair});
  for (int variant = 0; variant < num_large; ++variant)
    rig.submit(request_for(letters(8, variant), 20, 2 * num_slots));
  rig.steps(5);
  const Client& small = rig.submit(request_for(letters(4, 9), 4));
  CHECK(steps_to_first_token(rig, small) <= 5);
  rig.run();
  check_undisturbed(small, letters(4, 9), 4);
  CHECK(rig.value("troupe_computed_tokens_total", {{"kind", "recompute"}}) == 0);
  rig.check_identities();
}

TEST_CASE("small requests take only half the slots from large ones that are older") {
  Rig rig({.num_blocks = 1024, .max_num_seqs = 64, .policy = SchedulingPolicy::fair});
  std::vector<const Client*> large(4);
  for (const Client*& client : large) client = &rig.submit(request_for(letters(8), 50, 32));
  rig.steps(5);
  std::vector<const Client*> small(64);
  for (const Client*& client : small) client = &rig.submit(request_for(letters(4, 1), 50));
  rig.steps(40);
  const auto has_started = [](const Client* client) { return !client->first_seen.empty(); };
  CHECK(std::ranges::count_if(small, has_started) == 32);
  rig.run();
  rig.check_identities();
}

TEST_CASE("a tenant that is held back swaps a choice of its large request for a small request") {
  RigOptions options = cpu_like(256);
  options.script = mixed_letter;
  options.steps_in_flight = GENERATE(1, 2);
  Rig rig(options);
  const int n = GENERATE(100, 200);
  rig.submit(of_tenant("big", request_for(letters(8), 60, n)));
  rig.submit(of_tenant("other", request_for(letters(8, 1), 60)));
  rig.steps(20);
  REQUIRE(rig.value("vllm:num_requests_running") == n + 1);
  const Client& small = rig.submit(of_tenant("big", request_for(letters(4, 2), 4)));
  CHECK(steps_to_first_token(rig, small) <= 5);
  CHECK(rig.value("vllm:num_requests_running") == n + 1);  // The other's steps are no longer.
  rig.run();
  check_undisturbed(small, letters(4, 2), 4);
  rig.check_identities();
}

TEST_CASE("under fcfs the small request waits for all of the large one to start") {
  Rig rig({.max_num_seqs = 4, .policy = SchedulingPolicy::fcfs});
  rig.submit(request_for(letters(8), 10, 8));
  rig.steps(2);
  CHECK(steps_to_first_token(rig, rig.submit(request_for(letters(4, 1), 4))) == 8 + 10 + 1);
}

TEST_CASE("a choice that gave up its slot goes on as if alone, with a window or a state too") {
  const RigLayers layers =
      GENERATE(RigLayers{}, RigLayers{.num_sliding = 1, .window = 8}, RigLayers{.state_heads = 2});
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 256,
           .max_num_seqs = 4,
           .layers = layers,
           .policy = SchedulingPolicy::fair});
  const Client& first = rig.submit(request_for(letters(20), 40, 4));
  rig.steps(10);
  const Client& second = rig.submit(request_for(letters(20, 1), 20, 4));
  rig.steps(5);
  CHECK(second.first_seen == std::vector{0, 1});  // Each has two of the four slots.
  CHECK(rig.value("vllm:num_requests_waiting") == 4);
  CHECK(rig.value("vllm:num_requests_preempted") == 0);
  rig.run();
  check_undisturbed(first, letters(20), 40);
  check_undisturbed(second, letters(20, 1), 20);
  CHECK(first.record->choices[3].breakdown[TimeCause::waiting_for_slot] >= 20 * 50ms);
  rig.check_identities();
}

TEST_CASE("no slot is given up unless the cache can hold both for as long as it takes") {
  // The two choices grow to four blocks each, and the newcomer needs one.
  const int num_blocks = GENERATE(8, 9);
  Rig rig({.num_blocks = num_blocks, .max_num_seqs = 2, .policy = SchedulingPolicy::fair});
  const Client& first = rig.submit(request_for(letters(8), 56, 2));
  rig.steps(1);
  Request late = request_for(letters(4, 1), 4);
  late.ignore_eos = true;
  CHECK(steps_to_first_token(rig, rig.submit(late)) == (num_blocks == 9 ? 3 : 56));
  rig.run();
  check_undisturbed(first, letters(8), 56);
  rig.check_identities();
}

TEST_CASE("a choice that gave up its slot loses its blocks if the cache runs out after all") {
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 4,
           .max_num_seqs = 1,
           .enable_prefix_caching = false,
           .admission = AdmissionPolicy::optimistic});
  const Client& patient = rig.submit(request_for(letters(20), 30));
  rig.steps(2);
  Request request = request_for(letters(4, 1), 50);
  request.priority = -1;
  const Client& urgent = rig.submit(request);
  rig.run();
  check_undisturbed(urgent, letters(4, 1), 50);
  CHECK(patient.record->timeline.num_preemptions == 1);
  CHECK(patient.choices[0].tokens == follow(mixed_letter, letters(20), 0, 30));
  rig.check_identities();
}

TEST_CASE("a tenant's prompt is read ahead of the many of one that has had more") {
  Rig rig({.num_blocks = 1024, .max_num_batched_tokens = 64, .policy = SchedulingPolicy::fair});
  for (int variant = 0; variant < 6; ++variant)
    rig.submit(of_tenant("heavy", request_for(letters(1000, variant), 1)));
  rig.steps(3);
  // It has at least half of each step's 64 tokens, after the step that is under way.
  const Client& light = rig.submit(of_tenant("light", request_for(letters(320, 7), 1)));
  CHECK(steps_to_first_token(rig, light) <= 2 + 320 / 32);
  rig.run();
  rig.check_identities();
}

TEST_CASE("a tenant has its share of the queue though another has filled it") {
  Rig rig({.max_num_seqs = 1,
           .queue = {.max_choices = 8, .max_prompt_tokens = 1000},
           .policy = SchedulingPolicy::fair});
  const auto count_accepted = [&](const std::string& tenant) {
    for (int count = 0;; ++count) {
      const Client& client = rig.submit(of_tenant(tenant, request_for(letters(4), 2)));
      rig.settle();
      if (client.error) return count;
    }
  };
  CHECK(count_accepted("a") == 1 + 8);
  CHECK(count_accepted("b") == 8 / 2);
  CHECK(count_accepted("c") == 8 / 3);
  CHECK(count_accepted("d") == 8 / 4);
  CHECK(count_accepted("e") == 0);  // The queue holds twice its limit.
  rig.run();
  rig.check_identities();
}

TEST_CASE("a weight that is not a number in range is refused") {
  Rig rig({});
  Request request = request_for(letters(4), 2);
  request.tenant_weight = GENERATE(0.0, -1.0, 1e9, std::nan(""));
  const Client& client = rig.submit(request);
  rig.run();
  CHECK(client.error->field() == "tenant_weight");
}

}  // namespace
}  // namespace troupe::test
