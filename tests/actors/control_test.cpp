// Pausing, aborting by name, and new weights, on the real actors.
#include <algorithm>

#include "actors/pipeline.hpp"
#include "tests/actors/rig.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// True once the pause is complete.
std::shared_ptr<const bool> order_pause(Rig& rig, const PauseOrder& order) {
  const auto is_complete = std::make_shared<bool>(false);
  rig.pipeline().pause(order, [is_complete] { *is_complete = true; });
  return is_complete;
}

Request named_request(std::string name, int max_tokens) {
  Request request = request_for(letters(10), max_tokens);
  request.id = std::move(name);
  return request;
}

TEST_CASE("a pause waits for the steps in flight, and may outlast every time-out") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .num_ranks = GENERATE(1, 2)});
  const Client& kept = rig.submit(request_for(letters(20), 30));
  rig.steps(5);
  const auto is_paused = order_pause(rig, {.forgets_kv = GENERATE(false, true)});
  rig.settle();
  CHECK_FALSE(*is_paused);
  const Client& later = rig.submit(request_for(letters(20, 1), 4));
  rig.run();
  REQUIRE(*is_paused);
  rig.pass_time(2 * Rig::stall_timeout);
  CHECK(rig.exit_cause().empty());
  CHECK(kept.choices[0].tokens.size() <= 7);
  CHECK_FALSE(later.is_answered());

  rig.pipeline().resume();
  rig.run();
  CHECK(kept.choices[0].tokens ==
        follow(mixed_letter, letters(20), kept.record->choices[0].seed, 30));
  CHECK(later.record->outcome == FinishReason::length);
  rig.check_identities();
}

TEST_CASE("a pause that aborts is complete only when those on every replica have their records") {
  Rig rig({.num_replicas = 2});
  const Client& first = rig.submit(request_for(letters(10), 50));
  const Client& second = rig.submit(request_for(letters(10, 1), 50));
  rig.steps(4);
  rig.hold(rig.find(Role::metrics));
  const auto is_paused = order_pause(rig, {.mode = PauseMode::abort, .refuses_requests = true});
  rig.run();
  CHECK_FALSE(*is_paused);
  rig.hold(std::nullopt);
  const Client& refused = rig.submit(request_for(letters(10), 5));
  rig.run();
  CHECK(*is_paused);
  CHECK(first.record->outcome == FinishReason::abort);
  CHECK(second.record->outcome == FinishReason::abort);
  CHECK(refused.error->reason() == RejectReason::unavailable);

  rig.pipeline().resume();
  const Client& next = rig.submit(request_for(letters(10), 5));
  rig.run();
  CHECK(next.record->outcome == FinishReason::length);
  rig.check_identities();
}

TEST_CASE("a pause that waits lets earlier requests finish, and holds later ones") {
  Rig rig({.max_num_seqs = 1});
  const Client& running = rig.submit(request_for(letters(10), 6));
  const Client& queued = rig.submit(request_for(letters(10, 1), 6));
  rig.steps(2);
  const auto is_paused = order_pause(rig, {.mode = PauseMode::wait});
  const Client& held = rig.submit(request_for(letters(10, 2), 6));
  const Client& dropped = rig.submit(request_for(letters(10, 3), 6));
  rig.settle();
  rig.cancel(dropped);
  rig.settle();
  CHECK(dropped.record->outcome == FinishReason::abort);
  CHECK_FALSE(*is_paused);
  rig.run();
  CHECK(*is_paused);
  CHECK(running.record->outcome == FinishReason::length);
  CHECK(queued.record->outcome == FinishReason::length);
  CHECK(rig.step_sizes().size() == 12);

  rig.pipeline().resume();
  rig.run();
  CHECK(held.record->outcome == FinishReason::length);
  rig.check_identities();
}

TEST_CASE("requests are aborted by name, wherever they are, and counted once") {
  Rig rig({.num_replicas = 2});
  const Client& running = rig.submit(named_request("a", 50));
  const Client& spared = rig.submit(named_request("b", 50));
  rig.steps(2);
  const Client& preparing = rig.submit(named_request("a", 50));
  std::vector<int> counts;
  for (int round = 0; round < 2; ++round)
    rig.pipeline().abort_requests({"z", "a"}, [&](int count) { counts.push_back(count); });
  rig.run();
  std::ranges::sort(counts);
  CHECK(counts == std::vector{0, 2});
  CHECK(running.record->outcome == FinishReason::abort);
  CHECK(preparing.record->outcome == FinishReason::abort);
  CHECK(spared.record->outcome == FinishReason::length);
  rig.check_identities();
}

TEST_CASE("choices go on with new runners, and find nothing that the old ones cached") {
  Rig rig({.steps_in_flight = GENERATE(1, 2), .num_ranks = 2});
  rig.submit(request_for(letters(40, 1), 1));
  const Client& kept = rig.submit(request_for(letters(40), 20, 2));
  rig.steps(6);
  order_pause(rig, {.forgets_kv = true, .sleep_level = 2});
  rig.run();
  rig.pipeline().replace_runners({});
  const Client& again = rig.submit(request_for(letters(40, 1), 1));
  rig.run();
  CHECK(rig.value("troupe_kv_blocks", {{"state", "free"}}) == 64);

  rig.pipeline().replace_runners(rig.fresh_ranks());
  rig.pipeline().resume();
  rig.run();
  CHECK(again.record->cached_tokens == 0);
  for (const int i : {0, 1})
    CHECK(kept.choices[i].tokens ==
          follow(mixed_letter, letters(40), kept.record->choices[i].seed, 20));
  rig.check_identities();
}

TEST_CASE("whoever ordered a pause hears back when the actors die") {
  Rig rig({});
  rig.submit(request_for(letters(10), 50));
  rig.steps(2);
  const auto is_over = order_pause(rig, {.mode = PauseMode::wait});
  rig.fail_next_step();
  rig.run();
  CHECK(*is_over);
  rig.check_identities();
}

TEST_CASE("a request that names its replica runs there, if there is one") {
  Rig rig({.num_replicas = 2});
  const auto submit_to = [&](int replica) -> const Client& {
    Request request = request_for(letters(10), 3);
    request.replica = replica;
    return rig.submit(std::move(request));
  };
  const Client& first = submit_to(1);
  const Client& second = submit_to(1);
  const Client& astray = submit_to(GENERATE(-1, 2));
  rig.run();
  CHECK(first.record->engine == 1);
  CHECK(second.record->engine == 1);
  CHECK_THAT(astray.error->what(), contains("from 0 to 1"));
  rig.check_identities();
}

}  // namespace
}  // namespace troupe::test
