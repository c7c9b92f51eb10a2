// Refusals, failures and shutdown: every request gets exactly one answer.
#include <stdexcept>

#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a bad request is refused and counted, and harms none in flight") {
  Rig rig({.num_blocks = 4});
  const Client& good = rig.submit(request_for(letters(10), 5));
  rig.steps(2);
  const Client& too_long = rig.submit(request_for(letters(64), 5));
  const Client& no_choices = rig.submit(request_for(letters(10), 5, 0));
  const Client& no_template = rig.submit({.prompts = {Prompt{Chat{}}}});
  rig.run();

  CHECK(too_long.error->reason() == RejectReason::too_long);
  CHECK(no_choices.error->field() == "n");
  CHECK_THAT(no_template.error->what(), contains("--chat-template"));
  CHECK(ms(good.record->timeline.e2e_time()) == 250);
  CHECK(rig.value("troupe_requests_rejected_total", {{"reason", "too_long"}}) == 1);
  CHECK(rig.value("troupe_requests_rejected_total", {{"reason", "invalid"}}) == 2);
  rig.check_identities();
}

TEST_CASE("a worker that fails ends every request as an error, with the tokens that it had") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .max_num_seqs = 2});
  const Client& client = rig.submit(request_for(letters(10), 20, 3));
  rig.steps(2);
  rig.fail_next_step();
  rig.run();

  CHECK(rig.exit_cause() == "the worker failed: the device is on fire");
  CHECK(client.record->outcome == FinishReason::error);
  CHECK(client.record->error == rig.exit_cause());
  CHECK(client.record->timeline.output_tokens == 4);
  CHECK(rig.value("vllm:request_success_total", {{"finished_reason", "error"}}) == 3);
  const Client& later = rig.submit(request_for(letters(10), 2));
  rig.run();
  CHECK(later.error->reason() == RejectReason::unavailable);
  rig.check_identities();
}

TEST_CASE(
    "a step that outlasts its time-out stops the engine, and a long idle or a long request does "
    "not") {
  Rig rig({.steps_in_flight = GENERATE(1, 2)});
  rig.submit(request_for(letters(10), 300));  // 15 s in all.
  rig.run();
  rig.pass_time(10 * Rig::step_timeout);
  const Client& client = rig.submit(request_for(letters(10), 20));
  rig.steps(1);
  rig.pass_time(Rig::step_timeout - 1ms);
  CHECK(rig.exit_cause().empty());
  rig.pass_time(1ms);
  CHECK_THAT(rig.exit_cause(), contains("--step-timeout"));
  CHECK(client.record->outcome == FinishReason::error);
  rig.check_identities();
}

TEST_CASE(
    "the scheduler pauses while the metrics actor is behind, and a reply waits to be counted") {
  const int depth = GENERATE(1, 2);
  Rig rig({.steps_in_flight = depth});
  rig.hold(rig.find(Role::metrics));
  const Client& brief = rig.submit(request_for(letters(10), 1));
  const Client& lengthy = rig.submit(request_for(letters(10), 20));
  rig.run();
  CHECK(std::ssize(rig.step_sizes()) == 3 + depth);
  CHECK(brief.choices[0].finish_reason);
  CHECK(!brief.record);
  rig.hold(std::nullopt);
  rig.run();
  CHECK(lengthy.record->timeline.output_tokens == 20);
  rig.check_identities();
}

TEST_CASE("draining refuses new requests and lets the others finish") {
  Rig rig({});
  const Client& client = rig.submit(request_for(letters(10), 3));
  bool is_drained = false;
  rig.drain([&] { is_drained = true; });
  const Client& late = rig.submit(request_for(letters(10), 3));
  rig.steps(2);
  CHECK(!is_drained);
  rig.steps(1);
  CHECK(is_drained);
  CHECK(client.record->outcome == FinishReason::length);
  CHECK(late.error->reason() == RejectReason::unavailable);
}

TEST_CASE("halting answers every request, running or still at intake") {
  Rig rig({});
  const Client& running = rig.submit(request_for(letters(10), 30));
  rig.steps(2);
  for (int i = 0; i < 5; ++i) rig.submit(request_for(letters(10), 3));
  rig.halt();
  rig.run();
  CHECK(running.record->error == "the engine was shut down");
  rig.check_identities();
}

TEST_CASE("a halt is not over while intake may still open a request") {
  Rig rig({});
  const Client& client = rig.submit(request_for(letters(10), 3));
  const int intake = rig.find(Role::intake);
  rig.run_actor(intake);
  rig.hold(intake);
  rig.settle();  // The request is prepared, and waits in intake's mailbox.
  std::optional<bool> was_answered;
  rig.halt([&] { was_answered = client.is_answered(); });
  rig.settle();
  rig.hold(std::nullopt);
  rig.run();
  CHECK(was_answered == true);
  CHECK(client.record.value().outcome == FinishReason::error);
}

TEST_CASE("an actor that stalls stops the engine, and is named") {
  const Role role =
      GENERATE(Role::intake, Role::preparer, Role::scheduler, Role::detokenizer, Role::metrics);
  Rig rig({});
  const Client& client = rig.submit(request_for(letters(10), 20));
  rig.steps(2);
  rig.hold(rig.find(role));
  rig.run();
  rig.advance_clock(10s);  // It is probed.
  rig.pass_time(Rig::stall_timeout - 1ms);
  CHECK(rig.exit_cause().empty());
  rig.pass_time(1ms);
  CHECK_THAT(rig.exit_cause(), contains(std::string(name_of(role)) + " has stalled for 70 s"));
  if (role == Role::scheduler) CHECK(client.record.value().error == rig.exit_cause());
  rig.hold(std::nullopt);
  rig.run();
  rig.check_identities();
}

TEST_CASE("a process that is suspended during a step carries on") {
  Rig rig({.steps_in_flight = GENERATE(1, 2)});
  const Client& client = rig.submit(request_for(letters(10), 20));
  rig.steps(2);
  for (const Duration time : {Rig::step_timeout, Rig::step_timeout + 1ms, Duration(24h)}) {
    rig.advance_clock(time);
    rig.settle();  // The reminders are read before the worker has had any time.
  }
  rig.run();
  CHECK(rig.exit_cause().empty());
  CHECK(client.record.value().outcome == FinishReason::length);
  rig.check_identities();
}

TEST_CASE("a process that is suspended while a probe is unanswered carries on") {
  const Role role =
      GENERATE(Role::intake, Role::preparer, Role::scheduler, Role::detokenizer, Role::metrics);
  Rig rig({});
  for (int round = 0; round < 10; ++round) {
    rig.hold(rig.find(role));
    rig.pass_time(10s);
    rig.advance_clock(24h);
    rig.settle();
    rig.hold(std::nullopt);
    rig.settle();
  }
  CHECK(rig.exit_cause().empty());
}

TEST_CASE("a stall is still noticed after a suspension, which costs a tenth of the time-out") {
  Rig rig({});
  rig.submit(request_for(letters(10), 20));
  rig.pass_time(Rig::step_timeout / 2);
  rig.advance_clock(24h);
  rig.pass_time(Rig::step_timeout * 4 / 10 - 1ms);
  CHECK(rig.exit_cause().empty());
  rig.pass_time(1ms);
  CHECK_THAT(rig.exit_cause(), contains("a step took longer"));
}

TEST_CASE("an actor that keeps working through a long backlog has not stalled") {
  Rig rig({});
  const int intake = rig.find(Role::intake);
  for (int i = 0; i < 100; ++i) rig.reset_prefix_cache();
  rig.hold(intake);
  for (int i = 0; i < 100; ++i) {
    rig.run_actor(intake);
    rig.pass_time(10s);
  }
  CHECK(rig.exit_cause().empty());
}

TEST_CASE("a preparer that dies in a job is the cause, not the reply that it never sent") {
  Rig rig({});
  rig.kill(rig.find(Role::intake) + 1);
  rig.hold(rig.find(Role::supervisor));
  const Client& client = rig.submit(request_for(letters(10), 3));
  rig.settle();
  CHECK(!client.is_answered());  // Intake is still there.
  rig.hold(std::nullopt);
  rig.settle();
  CHECK_THAT(rig.exit_cause(), contains("kill"));
  CHECK(client.error.value().reason() == RejectReason::unavailable);
}

TEST_CASE("a callback that throws harms nobody") {
  Rig rig({});
  int num_calls = 0;
  const auto throwing = [&](const auto&) {
    ++num_calls;
    throw std::runtime_error("a fault in the embedding program");
  };
  rig.submit(request_for(letters(10), 3), {throwing, throwing, throwing, throwing});
  const Client& other = rig.submit(request_for(letters(10), 5));
  rig.run();
  CHECK(num_calls == 1 + 3 + 1);
  CHECK(other.record->outcome == FinishReason::length);
}

}  // namespace
}  // namespace troupe::test
