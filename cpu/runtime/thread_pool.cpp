#include "cpu/runtime/thread_pool.hpp"

#include <system_error>

#include <fmt/core.h>
#include <pthread.h>

#include "core/error.hpp"
#include "core/support/check.hpp"

namespace troupe::cpu {
namespace {

constexpr std::uint64_t one_high = std::uint64_t{1} << 32;

}  // namespace

int ThreadPool::Share::take(bool from_end) {
  std::uint64_t seen = bounds.load();
  while (true) {
    const auto first = static_cast<int>(seen % one_high);
    const auto end = static_cast<int>(seen / one_high);
    if (first == end) return -1;
    if (bounds.compare_exchange_weak(seen, from_end ? seen - one_high : seen + 1)) {
      return from_end ? end - 1 : first;
    }
  }
}

ThreadPool::ThreadPool(int threads) : shares_(threads), spreader_(threads) {
  TROUPE_CHECK(threads >= 1);
  try {
    for (int thread = 1; thread < threads; ++thread) {
      threads_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    throw SetupError(fmt::format("cannot start {} compute threads: {}", threads, error.what()));
  }
}

ThreadPool::~ThreadPool() {
  stop();
}

void ThreadPool::stop() {
  stopping_ = true;
  idle_.wake();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::run_erased(int tiles, const void* work, Call call) {
  if (tiles <= 1 || threads_.empty()) {
    for (int tile = 0; tile < tiles; ++tile) call(work, tile, 0);
    return;
  }
  work_ = work;
  call_ = call;
  unfinished_.store(tiles, std::memory_order_relaxed);  // Published with the shares.
  // Rounding up gives the caller, which starts first, the odd tile.
  const auto bound = [&](std::uint64_t thread) { return (thread * tiles + size() - 1) / size(); };
  for (int thread = 0; thread < size(); ++thread) {
    shares_[thread].bounds.store(bound(thread) + bound(thread + 1) * one_high,
                                 std::memory_order_release);
  }
  ++runs_;
  idle_.wake();
  take_tiles(0);
  caller_.wait([this] { return unfinished_ == 0; });
}

void ThreadPool::take_tiles(int thread) {
  spreader_.check_in(thread);
  int finished = 0;
  for (int offset = 0; offset < size(); ++offset) {
    Share& share = shares_[(thread + offset) % size()];
    for (int tile = 0; (tile = share.take(/*from_end=*/offset > 0)) >= 0; ++finished) {
      call_(work_, tile, thread);
    }
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished) caller_.wake();
}

void ThreadPool::serve(int thread) {
  pthread_setname_np(pthread_self(), "troupe-compute");
  std::uint64_t seen = 0;
  while (true) {
    idle_.wait([&] { return runs_ != seen || stopping_; });
    if (stopping_) return;
    seen = runs_;
    take_tiles(thread);
  }
}

}  // namespace troupe::cpu
