// Keeps a pool's threads on different cores, without pinning them.
#pragma once

#include <atomic>
#include <chrono>
#include <vector>

namespace troupe::cpu {

/// Linux may wake a thread on its waker's core and leave both there for seconds while another core
/// idles, which halves their speed. A thread that finds itself so placed steps aside.
class CoreSpreader {
 public:
  explicit CoreSpreader(int threads) : seats_(threads) {}

  /// Each thread calls this as it starts on some work. It moves only if an earlier thread was last
  /// seen on its core and it is allowed one where none was, so thread 0 never does.
  void check_in(int thread);

 private:
  struct alignas(64) Seat {
    std::atomic<int> core = -1;
    std::chrono::steady_clock::time_point last_try;
  };

  void step_aside(Seat& seat);

  std::vector<Seat> seats_;
};

}  // namespace troupe::cpu
