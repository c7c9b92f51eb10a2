#include "api/http/lanes.hpp"

#include <atomic>
#include <future>
#include <numeric>
#include <thread>
#include <vector>

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

void rethrow(const std::exception_ptr& error) {
  std::rethrow_exception(error);
}

/// Holds a lane up from when it is made until `open`.
class Gate {
 public:
  Gate(LaneQueue& queue, Lane lane) {
    const auto reached = std::make_shared<std::promise<void>>();
    queue.post(lane, [reached, opened = opened_.get_future().share()] {
      reached->set_value();
      opened.wait();
    });
    reached->get_future().wait();
  }

  void open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;
};

bool catches_up(LaneQueue& queue, Lane lane) {
  const auto done = std::make_shared<std::promise<void>>();
  queue.post(lane, [done] { done->set_value(); });
  return done->get_future().wait_for(30s) == std::future_status::ready;
}

TEST_CASE("a thread that outruns a lane waits for it") {
  const Lane lane = GENERATE(Lane::server, Lane::background);
  Lanes lanes;
  LaneQueue queue(lanes, rethrow);
  Gate gate(queue, lane);
  std::atomic<int> num_posted = 0;
  int num_run = 0;
  std::thread engine([&] {
    for (; num_posted < 1000; ++num_posted) queue.post(lane, [&] { ++num_run; });
  });
  while (num_posted < max_tasks_ahead(lane)) std::this_thread::yield();
  std::this_thread::sleep_for(50ms);
  CHECK(num_posted == max_tasks_ahead(lane));
  gate.open();
  engine.join();
  REQUIRE(catches_up(queue, lane));
  CHECK(num_run == 1000);
}

TEST_CASE("a thread that waits for a lane goes on once the server stops") {
  const Lane lane = GENERATE(Lane::server, Lane::background);
  Lanes lanes;
  LaneQueue queue(lanes, rethrow);
  Gate gate(queue, lane);
  std::atomic<int> num_posted = 0;
  const auto engine = std::async(std::launch::async, [&] {
    for (; num_posted < 1000; ++num_posted) queue.post(lane, [] {});
  });
  while (num_posted < max_tasks_ahead(lane)) std::this_thread::yield();
  const std::jthread stopper([&] { lanes.stop(); });
  CHECK(engine.wait_for(30s) == std::future_status::ready);
  gate.open();
}

TEST_CASE("long background work holds up its own request, in order, and no other") {
  std::vector<int> order;
  Lanes lanes;
  LaneQueue slow(lanes, rethrow);
  LaneQueue other(lanes, rethrow);
  Gate gate(slow, Lane::background);
  for (int task = 0; task < 100; ++task)
    slow.post(Lane::background, [&order, task] { order.push_back(task); });
  CHECK(catches_up(other, Lane::background));
  CHECK(order.empty());
  gate.open();
  REQUIRE(catches_up(slow, Lane::background));
  std::vector<int> expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(order == expected);
}

TEST_CASE("the server's thread does not wait for its own lane") {
  int num_run = 0;
  std::promise<void> posted;
  Lanes lanes;
  LaneQueue queue(lanes, rethrow);
  queue.post(Lane::server, [&] {
    for (int task = 0; task < 1000; ++task) queue.post(Lane::server, [&] { ++num_run; });
    posted.set_value();
  });
  REQUIRE(posted.get_future().wait_for(30s) == std::future_status::ready);
  REQUIRE(catches_up(queue, Lane::server));
  CHECK(num_run == 1000);
}

TEST_CASE("a large body holds up no other lane") {
  Lanes lanes;
  LaneQueue large(lanes, rethrow);
  LaneQueue other(lanes, rethrow);
  Gate gate(large, Lane::large_body);
  CHECK(catches_up(other, Lane::server));
  CHECK(catches_up(other, Lane::background));
  gate.open();
}

}  // namespace
}  // namespace troupe
