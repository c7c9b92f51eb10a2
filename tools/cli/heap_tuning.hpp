// Keeps what the allocator holds near to what the server uses.
#pragma once

#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

#include <malloc.h>

namespace troupe {

/// Actors move between threads, so with an arena for each thread, each arena in turn would grow to
/// the largest burst and stay there. It must come before any other thread is started.
inline void limit_malloc_arenas() {
#ifdef M_ARENA_MAX
  if (std::getenv("MALLOC_ARENA_MAX") == nullptr) mallopt(M_ARENA_MAX, 2);
#endif
}

/// By itself, glibc gives back only what is free at the top of a heap, so one small allocation
/// keeps a whole burst resident. Trimming locks the heaps, which is why it waits for `is_idle`.
template <class IsIdle>
void trim_heap_when_idle([[maybe_unused]] IsIdle is_idle) {
#ifdef __GLIBC__
  std::thread([is_idle = std::move(is_idle)] {
    for (;; std::this_thread::sleep_for(std::chrono::seconds(2))) {
      if (is_idle()) malloc_trim(0);
    }
  }).detach();
#endif
}

}  // namespace troupe
