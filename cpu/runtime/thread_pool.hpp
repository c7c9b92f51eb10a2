// Runs the tiles of one op on the calling thread and a fixed set of others.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "cpu/runtime/arithmetic.hpp"
#include "cpu/runtime/core_spreader.hpp"
#include "cpu/runtime/waiters.hpp"

namespace troupe::cpu {

/// Each thread counts up through its own share of the tiles, so it reads memory in one stream, and
/// then takes tiles from the far end of the others' shares. A run waits for tiles, not for threads:
/// one that has lost its core holds up only the tile that it has begun.
class ThreadPool {
 public:
  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Calls `work(tile, thread)` once for each tile below `tiles`, and returns when all are done.
  /// `thread` is below size(), and no two calls have the same one at once. `work` must not throw.
  template <class Work>
  void run(int tiles, const Work& work) {
    run_erased(tiles, &work, [](const void* erased, int tile, int thread) {
      (*static_cast<const Work*>(erased))(tile, thread);
    });
  }

  /// For the ops that do little to each row: calls `work(row)`, a few rows to a tile.
  template <class Work>
  void for_each_row(int rows, const Work& work) {
    const int tiles = divide_up(rows, rows_per_tile);
    run(tiles, [&](int tile, int) {
      const Range part = Range{0, rows}.part(tile, tiles);
      for (int row = part.first; row < part.end; ++row) work(row);
    });
  }

 private:
  /// Fewer are not worth handing to another thread.
  static constexpr int rows_per_tile = 8;

  using Call = void (*)(const void* work, int tile, int thread);

  /// The tiles that nobody has taken: the first in the low word, the end in the high one.
  struct alignas(64) Share {
    std::atomic<std::uint64_t> bounds = 0;

    /// Returns -1 if none is left.
    int take(bool from_end);
  };

  void run_erased(int tiles, const void* work, Call call);
  void take_tiles(int thread);
  void serve(int thread);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  CoreSpreader spreader_;
  Waiters idle_;
  Waiters caller_;

  // A thread reads `work_` and `call_` only while it holds a tile, which keeps their run open.
  alignas(64) const void* work_ = nullptr;
  Call call_ = nullptr;
  std::atomic<std::uint64_t> runs_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<int> unfinished_ = 0;
};

}  // namespace troupe::cpu
