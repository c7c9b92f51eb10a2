// Windows and recurrent state: what they hold, and that forks, hits and preemption work with them.
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// A state is three blocks: one for each of two heads, and one for the convolution.
constexpr RigLayers hybrid{.state_heads = 2};
/// A row is two blocks of full attention and three of a window.
constexpr RigLayers sliding{.num_full = 2, .num_sliding = 3, .window = 32};

double blocks(Rig& rig, const char* state) {
  return rig.value("troupe_kv_blocks", {{"state", state}});
}

double computed(Rig& rig, const char* kind) {
  return rig.value("troupe_computed_tokens_total", {{"kind", kind}});
}

std::vector<TokenId> joined(std::vector<TokenId> first, const std::vector<TokenId>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Runs a request of one choice to its end, and returns its cached tokens.
std::int64_t hit_of(Rig& rig, const std::vector<TokenId>& prompt, int max_tokens = 1) {
  const Client& client = rig.submit(request_for(prompt, max_tokens));
  rig.run();
  CHECK(client.choices.at(0).tokens == follow(mixed_letter, prompt, 0, max_tokens));
  return client.record.value().cached_tokens;
}

TEST_CASE("the gauges count a choice's state as used, and its snapshot as cached") {
  Rig rig({.layers = hybrid});
  rig.submit(request_for(letters(40), 5));
  rig.steps(2);
  CHECK(blocks(rig, "used") == 3 + 3);
  CHECK(blocks(rig, "cached") == 3);
  CHECK(rig.value("vllm:kv_cache_usage_perc") == 6.0 / 64);
  rig.run();
  CHECK(blocks(rig, "cached") == 3 + 2);
  rig.check_identities();
}

TEST_CASE("with a window or a state, n > 1 computes the prompt once") {
  const RigLayers layers = GENERATE(hybrid, sliding);
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 256,
           .enable_prefix_caching = GENERATE(true, false),
           .layers = layers});
  const Client& client = rig.submit(request_for(letters(100), 40, 4));
  rig.run();
  CHECK(computed(rig, "prefill") == 100);
  CHECK(rig.cache_counts().state_forks == (layers.state_heads > 0 ? 3 : 0));
  for (int i = 0; i < 4; ++i)
    CHECK(client.choices[i].tokens == follow(mixed_letter, letters(100), i, 40));
  rig.check_identities();
}

TEST_CASE("a later wave of siblings hits near the end of the prompt, with prefix caching off too") {
  const auto [layers, hit] = GENERATE(std::pair(hybrid, 80), std::pair(sliding, 96));
  const bool caches = GENERATE(true, false);
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 256,
           .max_num_seqs = 3,
           .enable_prefix_caching = caches,
           .layers = layers});
  // It frees the third slot once the first wave's windows have left the prompt.
  rig.submit(request_for(letters(5, 1), 70));
  const Client& client = rig.submit(request_for(letters(100), 90, 3));
  rig.run();
  CHECK(computed(rig, "prefill") == 5 + 100 + (100 - hit));
  CHECK(client.choices[2].tokens == follow(mixed_letter, letters(100), 2, 90));
  rig.check_identities();
  CHECK((blocks(rig, "cached") > 0) == caches);
}

TEST_CASE("a chat's second turn hits, though it lacks the last tokens of the first prompt") {
  Rig rig(
      {.steps_in_flight = GENERATE(1, 2), .num_blocks = 256, .layers = GENERATE(hybrid, sliding)});
  CHECK(hit_of(rig, letters(100), 60) == 0);
  CHECK(hit_of(rig, joined(letters(94), letters(50, 1))) == 80);
  rig.check_identities();
}

TEST_CASE("a long reply keeps one rolling snapshot, from which the next turn goes on") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .layers = hybrid});
  hit_of(rig, letters(40), 600);
  CHECK(rig.cache_counts().snapshots == 3);    // At 32, 256 and 512.
  CHECK(blocks(rig, "cached") == 39 + 2 * 3);  // 639 positions fill 39 blocks.
  CHECK(hit_of(rig, joined(letters(40), follow(mixed_letter, letters(40), 0, 600))) == 512);
  rig.check_identities();
}

TEST_CASE("a shared system prompt gets a snapshot from its second user, for the third") {
  Rig rig({.layers = hybrid});
  CHECK(hit_of(rig, joined(letters(100), letters(50, 1))) == 0);
  CHECK(hit_of(rig, joined(letters(100), letters(50, 2))) == 0);
  CHECK(hit_of(rig, joined(letters(100), letters(50, 3))) == 96);
  rig.check_identities();
}

TEST_CASE("prompts that arrive together compute their shared start once") {
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 128,
           .max_num_batched_tokens = GENERATE(64, 1024),
           .layers = hybrid});
  rig.submit(request_for(letters(3, 20), 1));
  rig.submit(request_for(letters(3, 21), 1));  // So that the next four meet in one plan.
  for (int i = 1; i <= 4; ++i) rig.submit(request_for(joined(letters(200), letters(50, i)), 2));
  rig.run();
  CHECK(rig.value("vllm:prefix_cache_hits_total") == 3 * 192);
  rig.check_identities();
}

TEST_CASE("a prompt does not wait for one whose state has passed all that they share") {
  Rig rig({.num_blocks = 128, .max_num_batched_tokens = 64, .layers = hybrid});
  const Client& reader = rig.submit(request_for(letters(1000), 1));
  rig.steps(2);
  const Client& brief = rig.submit(request_for(joined(letters(100), letters(20, 1)), 1));
  rig.steps(5);
  CHECK(brief.is_answered());
  CHECK_FALSE(reader.is_answered());
}

TEST_CASE("a preempted choice rebuilds its state, and gives the same tokens") {
  // Each needs 3 blocks of state and grows to 10 rows, so the pool is full at 12 of 13 blocks each.
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 24,
           .admission = AdmissionPolicy::optimistic,
           .layers = hybrid});
  const Client& client = rig.submit(request_for(letters(10), 150, 2));
  rig.run();
  CHECK(client.record->choices[1].timeline.num_preemptions == 1);
  CHECK(computed(rig, "recompute") == 9 * 16);
  for (int i = 0; i < 2; ++i)
    CHECK(client.choices[i].tokens == follow(mixed_letter, letters(10), i, 150));
  rig.check_identities();
}

TEST_CASE("the forecast counts state, and what a window releases") {
  // A choice peaks at 3 + 10 blocks with state, and at 2 x 10 + 3 x 3 with a window.
  const auto [layers, peak] = GENERATE(std::pair(hybrid, 13), std::pair(sliding, 29));
  const int shortage = GENERATE(0, 1);
  Rig rig({.num_blocks = 3 * peak - shortage, .layers = layers});
  Request request = request_for(letters(10), 150, 3);
  request.ignore_eos = true;
  rig.submit(request);
  rig.steps(1);
  CHECK(rig.value("vllm:num_requests_running") == 3 - shortage);
  rig.run();
  CHECK(rig.value("vllm:num_preemptions_total") == 0);
  rig.check_identities();
}

TEST_CASE("in a cache with room for one state, snapshots are skipped or become the state") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .num_blocks = 10, .layers = hybrid});
  CHECK(hit_of(rig, letters(40)) == 0);
  CHECK(hit_of(rig, letters(112 - 1)) == 32);  // All 10 blocks.
  CHECK(rig.cache_counts().restores == 0);
  CHECK(rig.cache_counts().snapshots == 1);
  CHECK(rig.value("vllm:num_preemptions_total") == 0);
  rig.check_identities();
}

TEST_CASE("an overflow withdraws snapshots, and the blocks that a window had released") {
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .max_num_batched_tokens = 32,
           .fatal_run = {xyz_token},
           .layers = GENERATE(hybrid, sliding)});
  rig.submit(request_for(joined({xyz_token}, letters(140)), 5, GENERATE(1, 2)));
  rig.run();
  CHECK(rig.value("vllm:corrupted_requests_total") > 0);
  CHECK(blocks(rig, "cached") == 0);
  rig.check_identities();
}

TEST_CASE("a window of 1,024 in a context of 16,384 holds the window and each step's chunk") {
  const int depth = GENERATE(1, 2);
  constexpr int window_rows = 1024 / 16 + 1;
  // With no window, this context would take 5 x 1,024 blocks.
  const int num_blocks = GENERATE(2 * 1024 + 3 * (window_rows + 256 / 16), 8192);
  Rig rig({.steps_in_flight = depth,
           .num_blocks = num_blocks,
           .layers = {.num_full = 2, .num_sliding = 3, .window = 1024},
           .max_positions = 16'384});
  const Client& client = rig.submit(request_for(letters(16'364), 20));
  for (int num_steps = 1; rig.step() && !client.is_answered(); ++num_steps) {
    const int full_rows = std::min(16 * (num_steps + depth), 1024);
    REQUIRE(blocks(rig, "used") <= 2 * full_rows + 3 * (window_rows + depth * 16));
    if (num_steps > 64) REQUIRE(blocks(rig, "used") <= 2 * 1024 + 3 * window_rows);
  }
  CHECK(client.choices.at(0).tokens == follow(mixed_letter, letters(16'364), 0, 20));
  CHECK(hit_of(rig, letters(16'364)) == 16'352);
  CHECK(rig.value("vllm:num_preemptions_total") == 0);
  rig.check_identities();
}

}  // namespace
}  // namespace troupe::test
