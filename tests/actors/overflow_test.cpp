// What becomes of a choice whose logits are not finite, of its neighbours and of its blocks.
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// `size` letters, of which the one at `place` is the token that overflows.
std::vector<TokenId> spoilt_letters(int size, int place) {
  std::vector<TokenId> tokens = letters(size);
  tokens.at(place) = xyz_token;
  return tokens;
}

TEST_CASE("a choice that overflows keeps its earlier tokens, and its neighbour goes on") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .script = next_letter, .fatal_run = {3, 4}});
  const Client& failing = rig.submit(request_for({0}, 10));
  const Client& other = rig.submit(request_for({10}, 10));
  rig.run();
  CHECK(failing.choices.at(0).text == "bcde");
  CHECK(failing.choices.at(0).finish_reason == FinishReason::error);
  CHECK_THAT(failing.record.value().error, contains("NaN or infinity"));
  CHECK(other.choices.at(0).text == "lmnopqrstu");
  CHECK(other.record.value().outcome == FinishReason::length);
  CHECK(rig.value("vllm:corrupted_requests_total") == 1);
  rig.check_identities();
}

TEST_CASE("an overflow before the first token is not taken for a wait that was too long") {
  Rig rig({.max_queue_time = 1s, .fatal_run = {xyz_token}});
  const Client& client = rig.submit(request_for({xyz_token}, 5));
  rig.run();
  CHECK_FALSE(client.error);
  CHECK(client.record.value().outcome == FinishReason::error);
  rig.check_identities();
}

TEST_CASE("no block of a choice that overflowed is found again, even of an earlier chunk") {
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .max_num_batched_tokens = GENERATE(20, 256),
           .fatal_run = {xyz_token}});
  Request request = request_for(spoilt_letters(63, 20), GENERATE(1, 5), GENERATE(1, 3));
  if (GENERATE(false, true)) request.prompt_logprobs = 0;
  rig.submit(request_for(letters(40, 1), 1));
  rig.submit(request);
  rig.run();
  CHECK(rig.value("vllm:corrupted_requests_total") == request.n);
  CHECK(rig.value("troupe_kv_blocks", {{"state", "cached"}}) == 2);  // The other request's.

  const Client& again = rig.submit(request_for(spoilt_letters(63, 20), 1));
  rig.run();
  CHECK(again.record.value().cached_tokens == 0);
  rig.check_identities();
}

TEST_CASE("a prompt that cannot be scored fails all its choices, and no other prompt's") {
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .max_num_seqs = 2,
           .max_num_batched_tokens = GENERATE(8, 64),
           .fatal_run = {xyz_token}});
  Request request = request_for(spoilt_letters(40, 10), GENERATE(0, 3), 3);
  request.prompts.push_back({letters(9, 1)});
  request.prompt_logprobs = 0;
  const Client& client = rig.submit(request);
  rig.run();
  for (int index = 0; index < 3; ++index) {
    CHECK(client.choices.at(index).finish_reason == FinishReason::error);
    CHECK(client.choices.at(index).prompt_logprobs == nullptr);
    CHECK(client.choices.at(3 + index).finish_reason == FinishReason::length);
    CHECK(client.choices.at(3 + index).prompt_logprobs->size() == 8);
  }
  CHECK(rig.value("vllm:corrupted_requests_total") == 3);
  CHECK(rig.value("troupe_kv_blocks", {{"state", "cached"}}) == 0);
  rig.check_identities();
}

}  // namespace
}  // namespace troupe::test
