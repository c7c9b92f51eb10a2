#include "cpu/runtime/core_spreader.hpp"

#include <algorithm>

#include <sched.h>

namespace troupe::cpu {
namespace {

// If the kernel has a reason to put the thread back, this bounds what the argument costs.
constexpr std::chrono::milliseconds time_between_tries{10};

}  // namespace

void CoreSpreader::check_in(int thread) {
  const int core = sched_getcpu();
  const auto is_here = [core](const Seat& seat) {
    return seat.core.load(std::memory_order_relaxed) == core;
  };
  Seat& own = seats_[thread];
  // Writing only a change lets the others keep the line in their caches.
  if (!is_here(own)) own.core.store(core, std::memory_order_relaxed);
  if (core >= 0 && std::any_of(seats_.begin(), seats_.begin() + thread, is_here)) step_aside(own);
}

void CoreSpreader::step_aside(Seat& seat) {
  const auto now = std::chrono::steady_clock::now();
  if (now - seat.last_try < time_between_tries) return;
  seat.last_try = now;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t vacant = allowed;
  for (const Seat& other : seats_) {
    if (const int core = other.core.load(std::memory_order_relaxed); core >= 0)
      CPU_CLR(core, &vacant);
  }
  if (CPU_COUNT(&vacant) == 0 || sched_setaffinity(0, sizeof(vacant), &vacant) != 0) return;
  sched_setaffinity(0, sizeof(allowed), &allowed);
  seat.core.store(sched_getcpu(), std::memory_order_relaxed);
}

}  // namespace troupe::cpu
