// How a long prompt shares steps with streams and with other prompts.
#include <algorithm>

#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// Runs a prompt of 3,000 tokens beside a stream, and returns the sizes of the steps that read it.
std::vector<int> steps_beside_a_stream(RigOptions options) {
  options.num_blocks = 256;
  options.step_time = 10ms;
  options.pacing = Pacing{};
  Rig rig(options);
  const Client& stream = rig.submit(request_for(letters(8), 200));
  rig.steps(4);
  const Client& reader = rig.submit(request_for(letters(3000, 1), 1));
  rig.run();
  CHECK(stream.choices[0].tokens == follow(mixed_letter, letters(8), 0, 200));
  CHECK(reader.choices[0].tokens == follow(mixed_letter, letters(3000, 1), 0, 1));
  rig.check_identities();
  std::vector<int> sizes(rig.step_sizes().begin() + 1, rig.step_sizes().end());
  std::erase(sizes, 1);
  return sizes;
}

TEST_CASE("beside a stream, a long prompt is read in steps of about ten decode steps") {
  const std::vector<int> sizes = steps_beside_a_stream(
      {.steps_in_flight = GENERATE(1, 2), .max_num_batched_tokens = 512, .row_time = 2ms});
  // Ten decode steps take 120 ms, as do 55 rows. The stream's own row is extra.
  CHECK(std::ranges::max(sizes) <= 56);
  CHECK(sizes.size() <= 3000 / 50);
}

TEST_CASE("where rows are cheap, a stream costs a long prompt only a few more steps") {
  const std::vector<int> sizes = steps_beside_a_stream(
      {.steps_in_flight = 2, .max_num_batched_tokens = 2048, .row_time = 20us});
  CHECK(sizes.size() <= 6);
}

TEST_CASE("a short prompt is answered while long ones are being read") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .num_blocks = 256, .max_num_batched_tokens = 64});
  const Client& first = rig.submit(request_for(letters(1000), 1));
  const Client& second = rig.submit(request_for(letters(1000, 1), 1));
  const Client& brief = rig.submit(request_for(letters(5, 2), 1));
  rig.steps(4);
  CHECK(brief.is_answered());
  rig.steps(13);  // 17 steps hold the first, the short one, and the half step of the second.
  CHECK(first.is_answered());
  CHECK_FALSE(second.is_answered());
  rig.run();
  rig.check_identities();
}

TEST_CASE("a prompt waits for the blocks that another is about to compute") {
  Rig rig({.steps_in_flight = 1, .max_num_batched_tokens = 64});
  rig.submit(request_for(letters(400), 1));
  rig.submit(request_for(letters(330), 1));
  rig.run();
  CHECK(rig.value("vllm:prefix_cache_hits_total") == 320);
  rig.check_identities();
}

TEST_CASE("a prompt that waits for another is passed, unless that would take its slot") {
  const int num_slots = GENERATE(2, 3);
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 256,
           .max_num_seqs = num_slots,
           .max_num_batched_tokens = 64});
  Request request = request_for(letters(1000), 1);
  const bool is_one_request = GENERATE(true, false);
  if (is_one_request) request.prompts.push_back({letters(900, 1)});
  const Client& reader = rig.submit(request);
  if (!is_one_request) rig.submit(request_for(letters(800), 1));
  const Client& brief = rig.submit(request_for(letters(5, 2), 1));
  rig.steps(4);
  CHECK(brief.is_answered() == (num_slots == 3));
  CHECK_FALSE(reader.is_answered());
  rig.run();
  CHECK(rig.value("vllm:prefix_cache_hits_total") == (is_one_request ? 0 : 784));
  rig.check_identities();
}

TEST_CASE("a prompt that is scored, or more urgent, does not wait for another's blocks") {
  Rig rig({.steps_in_flight = 1, .max_num_batched_tokens = 64});
  const Client& reader = rig.submit(request_for(letters(400), 1));
  rig.steps(1);
  Request request = request_for(letters(330), 1);
  if (GENERATE(true, false)) {
    request.prompt_logprobs = 0;
  } else {
    request.priority = -1;
  }
  rig.submit(std::move(request));
  rig.steps(2);
  CHECK_FALSE(reader.is_answered());
  CHECK(rig.value("vllm:num_requests_running") == 2);
  rig.run();
  rig.check_identities();
}

TEST_CASE("a prompt does not start in the blocks that one part-way still needs") {
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_blocks = 30,
           .max_num_batched_tokens = 32,
           .admission = GENERATE(AdmissionPolicy::forecast, AdmissionPolicy::optimistic)});
  rig.submit(request_for(letters(320), 1));
  rig.submit(request_for(letters(200, 1), 1));
  rig.steps(3);
  CHECK(rig.value("troupe_choices_waiting", {{"reason", "kv"}}) == 1);
  rig.run();
  CHECK(rig.value("vllm:num_preemptions_total") == 0);
  rig.check_identities();
}

TEST_CASE("the long-prefill threshold caps each prompt, unless it is alone") {
  Rig rig({.max_num_batched_tokens = 64, .long_prefill_token_threshold = 10});
  rig.submit(request_for(letters(200), 1));
  rig.submit(request_for(letters(25, 1), 1));
  rig.run();
  CHECK(rig.step_sizes() == std::vector{64, 20, 20, 15, 64, 42});
  rig.check_identities();
}

}  // namespace
}  // namespace troupe::test
