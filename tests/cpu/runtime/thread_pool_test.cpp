#include "cpu/runtime/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <latch>
#include <thread>
#include <vector>

#include "tests/support/catch.hpp"

namespace troupe::cpu {
namespace {

TEST_CASE("every tile runs once, and its writes are seen when the run returns") {
  ThreadPool pool(GENERATE(1, 2, 5));
  std::vector<int> runs(40);
  std::vector<int> expected(40);
  std::vector<int> by_thread(pool.size());
  int total = 0;
  for (int round = 0; round < 5000; ++round) {
    const int tiles = round % 41;
    pool.run(tiles, [&](int tile, int thread) {
      ++runs[tile];
      ++by_thread.at(thread);
    });
    for (int tile = 0; tile < tiles; ++tile) ++expected[tile];
    total += tiles;
    if (runs != expected) break;
  }
  CHECK(runs == expected);
  for (const int count : by_thread) total -= count;
  CHECK(total == 0);
}

TEST_CASE("threads that have gone to sleep wake for the next run") {
  ThreadPool pool(3);
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::latch all_running(3);
    std::vector<int> threads(3);
    pool.run(3, [&](int tile, int thread) {
      all_running.arrive_and_wait();
      // Long enough for the caller to fall asleep in its turn.
      if (thread != 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      threads[tile] = thread;
    });
    std::ranges::sort(threads);
    CHECK(threads == std::vector{0, 1, 2});
  }
}

TEST_CASE("the share of a thread that is held up is done by the others") {
  ThreadPool pool(2);
  std::atomic<int> finished = 0;
  int finished_before_first = 0;
  pool.run(20, [&](int tile, int) {
    if (tile == 0) {
      while (finished < 19) std::this_thread::yield();
      finished_before_first = finished;
    }
    ++finished;
  });
  CHECK(finished_before_first == 19);
}

TEST_CASE("a pool may be used from a thread that did not make it") {
  ThreadPool pool(2);
  std::atomic<int> sum = 0;
  std::thread([&] { pool.run(10, [&](int tile, int) { sum += tile; }); }).join();
  CHECK(sum == 45);
}

}  // namespace
}  // namespace troupe::cpu
