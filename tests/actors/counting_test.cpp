// How a request is counted before it is tokenized, and once its reply is lost.
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

void hold_small_prompts(Rig& rig) {
  rig.hold(rig.find(Role::intake) + 1);  // The first preparer.
}

TEST_CASE("requests count as waiting and in flight until they are tokenized, and once after") {
  Rig rig({.num_replicas = GENERATE(1, 2)});
  hold_small_prompts(rig);
  rig.submit(request_for(letters(4), 2, 3));
  rig.submit(request_for(letters(4), 2));
  const Client& too_long = rig.submit(request_for(letters(5000), 2, 2));
  CHECK(rig.value("troupe_requests_in_flight") == 3);
  CHECK(rig.value("vllm:num_requests_waiting") == 3 + 1 + 2);
  CHECK(rig.value("troupe_choices_waiting", {{"reason", "intake"}}) == 3 + 1 + 2);
  CHECK(rig.value("troupe_choices_waiting", {{"reason", "slots"}}) == 0);

  rig.hold(std::nullopt);
  CHECK(rig.value("troupe_requests_in_flight") == 2);
  CHECK(rig.value("vllm:num_requests_waiting") + rig.value("vllm:num_requests_running") == 3 + 1);
  CHECK(rig.value("troupe_choices_waiting", {{"reason", "intake"}}) == 0);
  CHECK(too_long.error.has_value());
  rig.run();
  rig.check_identities();
}

TEST_CASE("a request whose reply is lost is an error with that cause, at any stage") {
  const int num_steps = GENERATE(-1, 0, 3);  // At intake, queued and running.
  Rig rig({});
  if (num_steps < 0) hold_small_prompts(rig);
  const Client& lost = rig.submit(request_for(letters(4), 10, 2));
  const Client& other = rig.submit(request_for(letters(4), 10));
  rig.settle();
  rig.steps(num_steps);
  rig.lose_reply(lost.id, "no room");
  rig.settle();
  rig.hold(std::nullopt);
  rig.run();
  CHECK(lost.record.value().outcome == FinishReason::error);
  CHECK(lost.record->error == "no room");
  CHECK(lost.record->timeline.output_tokens < 2 * 10);
  CHECK(other.record.value().outcome == FinishReason::length);
  CHECK(rig.value("vllm:request_success_total", {{"finished_reason", "error"}}) == 2);
  CHECK(rig.value("vllm:request_success_total", {{"finished_reason", "abort"}}) == 0);
  CHECK(rig.value("troupe_kv_blocks", {{"state", "used"}}) == 0);
}

TEST_CASE("a reply that is lost over its very last token is an error too") {
  Rig rig({});
  std::optional<RequestRecord> record;
  rig.submit(request_for(letters(4), 1),
             {.on_outputs = [&](const auto&) { rig.lose_reply(RequestId{1}, "no room"); },
              .on_finished = [&](RequestRecord last) { record = std::move(last); }});
  rig.run();
  CHECK(record.value().outcome == FinishReason::error);
  CHECK(record->error == "no room");
}

}  // namespace
}  // namespace troupe::test
