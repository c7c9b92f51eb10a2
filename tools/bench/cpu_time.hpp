// Where this machine's processor time goes.
#pragma once

#include <cstdint>
#include <ctime>
#include <fstream>
#include <string>

namespace troupe::bench {

/// `clock` is CLOCK_THREAD_CPUTIME_ID or CLOCK_PROCESS_CPUTIME_ID.
inline double cpu_seconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

/// The machine's ticks so far, and those of them that its host gave to other machines.
struct Ticks {
  double total = 0;
  double stolen = 0;
};

inline Ticks read_ticks() {
  std::ifstream file("/proc/stat");
  std::string label;
  file >> label;
  Ticks ticks;
  for (int column = 0; column < 8 && file >> ticks.stolen; ++column) ticks.total += ticks.stolen;
  return ticks;
}

}  // namespace troupe::bench
