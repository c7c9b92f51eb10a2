// How an Engine stops, on real threads and the real clock.
#include "actors/engine.hpp"

#include <atomic>
#include <future>
#include <stdexcept>

#include "actors/setup/loading.hpp"
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

std::unique_ptr<Engine> scripted_engine(const Script& script, const EngineOptions& options = {}) {
  return assemble_engine(options, make_scripted_parts({.script = script}));
}

TEST_CASE("a grace without limit lets a request finish") {
  std::optional<FinishReason> outcome;
  const auto engine = scripted_engine(next_letter);
  engine->submit(request_for(letters(4), 1000),
                 {.on_finished = [&](const RequestRecord& record) { outcome = record.outcome; }});
  engine->shutdown(Duration::max());
  CHECK(outcome == FinishReason::length);
  CHECK(engine->state() == EngineState::shutting_down);
}

TEST_CASE("a worker that fails during a drain leaves the engine failed by the time it is over") {
  const Script failing = [](const auto& context, float) -> TokenId {
    if (context.size() == 8) throw std::runtime_error("the device is on fire");
    return 0;
  };
  for (int round = 0; round < 100; ++round) {
    const auto engine = scripted_engine(failing);
    engine->submit(request_for(letters(4), 10), {});
    engine->shutdown(1min);
    REQUIRE(engine->state() == EngineState::failed);
  }
}

TEST_CASE("on_failure may shut the engine down, and may throw") {
  const Script failing = [](const auto&, float) -> TokenId { throw std::runtime_error("fire"); };
  for (int round = 0; round < 100; ++round) {
    std::atomic<bool> is_answered = false;
    std::promise<bool> was_answered_by_shutdown;
    std::unique_ptr<Engine> engine;
    engine = scripted_engine(failing, {.on_failure = [&](const std::string&) {
                               engine->shutdown(Duration::zero());
                               was_answered_by_shutdown.set_value(is_answered);
                               throw std::runtime_error("the callback is on fire too");
                             }});
    engine->submit(request_for(letters(4), 10),
                   {.on_finished = [&](const auto&) { is_answered = true; }});
    REQUIRE(was_answered_by_shutdown.get_future().get());
  }
}

TEST_CASE("a callback that blocks fails the engine, but cannot hold up its shutdown") {
  std::promise<void> entered;
  std::promise<void> released;
  std::atomic<int> num_failures = 0;
  const auto engine =
      scripted_engine(next_letter, {.on_failure = [&](const std::string&) { ++num_failures; }});
  engine->submit(request_for(letters(4), 1), {.on_outputs = [&](const auto&) {
                   entered.set_value();
                   released.get_future().wait();
                 }});
  entered.get_future().wait();
  engine->shutdown(Duration::zero());
  CHECK(engine->state() == EngineState::failed);
  CHECK(num_failures == 1);
  released.set_value();
}

}  // namespace
}  // namespace troupe::test
