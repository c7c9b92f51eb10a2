#include "cpu/runtime/core_spreader.hpp"

#include <future>
#include <vector>

#include <sched.h>

#include "tests/support/catch.hpp"

namespace troupe::cpu {
namespace {

using Cores = std::vector<int>;

/// Those of the calling thread. None if they cannot be read.
Cores allowed_cores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0) return {};
  Cores cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

bool allow(const Cores& cores) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int core : cores) CPU_SET(core, &mask);
  return sched_setaffinity(0, sizeof(mask), &mask) == 0;
}

// Where a released thread runs is the kernel's choice at any moment, so only its mask is checked.
TEST_CASE("a thread that checks in on another's core is left with the affinity that it had") {
  const Cores all = allowed_cores();
  REQUIRE(!all.empty());
  const Cores one{all.front()};
  const bool is_released = GENERATE(true, false);
  const Cores& cores = is_released ? all : one;
  CoreSpreader spreader(2);
  const auto check_in = [&](int thread) {
    if (!allow(one) || !allow(cores)) return Cores();
    spreader.check_in(thread);
    return allowed_cores();
  };
  for (const int thread : {0, 1}) {
    CAPTURE(is_released, thread);
    const Cores after = std::async(std::launch::async, check_in, thread).get();
    CHECK(after == cores);
  }
}

}  // namespace
}  // namespace troupe::cpu
