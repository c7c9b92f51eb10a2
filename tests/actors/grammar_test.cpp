// That each choice's grammar keeps its place through forks, preemption and steps in flight.
// The scripted device ignores masks, so these patterns take any letter and only count.
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

Request matching(std::string pattern, int n = 1) {
  Request request = request_for(letters(9), 50, n);
  request.structured_output = {.kind = StructuredOutput::Kind::regex, .source = std::move(pattern)};
  request.ignore_eos = true;
  return request;
}

TEST_CASE("preempted or not, a choice stops where its pattern ends") {
  Rig rig({.steps_in_flight = GENERATE(1, 2),
           .num_ranks = GENERATE(1, 2),
           .num_blocks = 5,
           .admission = AdmissionPolicy::optimistic});
  const Client& client = rig.submit(matching("[a-z]{37}", 3));
  rig.run();
  CHECK(rig.value("vllm:num_preemptions_total") > 0);
  for (int index = 0; index < 3; ++index) {
    CHECK(client.choices.at(index).tokens == follow(mixed_letter, letters(9), index, 37));
    CHECK(client.choices.at(index).finish_reason == FinishReason::stop);
  }
  rig.check_identities();
}

TEST_CASE("a choice with no token to draw ends as an error, and its neighbour goes on") {
  Rig rig({.steps_in_flight = GENERATE(1, 2)});
  Request request = matching("z");
  request.allowed_token_ids = std::vector<TokenId>{0};
  const Client& stuck = rig.submit(std::move(request));
  const Client& other = rig.submit(matching("[a-z]{5}"));
  rig.run();
  CHECK(stuck.choices.at(0).tokens.empty());
  CHECK(stuck.choices.at(0).finish_reason == FinishReason::error);
  CHECK_THAT(stuck.record.value().error, contains("no token can continue the text"));
  CHECK(rig.value("vllm:corrupted_requests_total") == 0);
  CHECK(other.choices.at(0).text.size() == 5);
  const Timeline& timeline = other.record.value().timeline;
  CHECK(ms(timeline.finished - timeline.last_token.value()) == 0);
  rig.check_identities();
}

TEST_CASE("a slow grammar is not compiled for a sender who has left, or whose time is up") {
  // Compiling it takes long, and ends in a refusal.
  const std::string pattern = "[ab]*a[ab]{11}[0-9]";
  Rig rig({.max_queue_time = 1s});
  const Client& first = rig.submit(matching(pattern));
  const Client& gone = rig.submit(matching(pattern));
  rig.cancel(gone);
  rig.run();
  CHECK(first.error.value().field() == "structured_outputs");
  CHECK(gone.record.value().outcome == FinishReason::abort);
  CHECK(rig.step_sizes().empty());

  rig.hold(rig.find(Role::preparer));
  const Client& late = rig.submit(matching(pattern));
  rig.settle();
  rig.pass_time(1s);
  rig.hold(std::nullopt);
  rig.run();
  CHECK(late.error.value().reason() == RejectReason::queue_full);
  CHECK_THAT(late.error.value().what(), contains("over 1 s (--max-queue-time)"));
  rig.check_identities();
}

TEST_CASE("a pattern that the model's tokens cannot spell is refused") {
  Rig rig({});
  const Client& client = rig.submit(matching("a[0-9]"));
  rig.run();
  CHECK(client.error.value().field() == "structured_outputs");
  rig.check_identities();
}

}  // namespace
}  // namespace troupe::test
