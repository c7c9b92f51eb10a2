// Where threads wait for a condition on atomics: they spin briefly, then sleep.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include <hwy/cache_control.h>

namespace troupe::cpu {

/// The atomics in a condition must be sequentially consistent, so that either the sleeper sees the
/// condition or the waker sees the sleeper.
class Waiters {
 public:
  template <class Condition>
  void wait(const Condition& condition) {
    if (spin_until(condition)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    woken_.wait(lock, condition);
    --sleepers_;
  }

  void wake() {
    if (sleepers_ == 0) return;
    {
      const std::lock_guard until_asleep(mutex_);
    }
    woken_.notify_all();
  }

 private:
  // Most gaps between ops are shorter than this, and a system call would lengthen them.
  static constexpr std::chrono::microseconds spin_time{20};
  // Long enough to bridge two steps. Yielding lets the actors that plan the next one have the core.
  static constexpr std::chrono::microseconds yield_time{500};
  static constexpr int spins_per_clock_reading = 16;

  template <class Condition>
  static bool spin_until(const Condition& condition) {
    if (condition()) return true;
    const auto start = std::chrono::steady_clock::now();
    while (true) {
      for (int spin = 0; spin < spins_per_clock_reading; ++spin) {
        if (condition()) return true;
        hwy::Pause();
      }
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited > yield_time) return false;
      if (waited > spin_time) std::this_thread::yield();
    }
  }

  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable woken_;
};

}  // namespace troupe::cpu
