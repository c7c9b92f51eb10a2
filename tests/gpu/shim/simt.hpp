// Runs a CUDA grid on the host, with a fiber for each thread, and the calls that those threads
// make.
//
// A warp runs as far as it can before the next one starts, and a lane before the next lane, both in
// a seeded order. So threads drift as far apart as their barriers allow.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <source_location>
#include <string>

namespace troupe::shim {

inline constexpr int warp_size = 32;
inline constexpr int max_block_threads = 1024;

struct Extent {
  constexpr Extent(unsigned along_x = 1, unsigned along_y = 1, unsigned along_z = 1) noexcept
      : x(along_x), y(along_y), z(along_z) {}

  unsigned x;
  unsigned y;
  unsigned z;
};

struct Coordinates {
  Extent thread;
  Extent block;
};

/// Of the thread that is running. Only one grid runs at a time.
extern Coordinates coordinates;

struct Grid {
  const void* kernel = nullptr;
  Extent size;
  Extent block_size;
  std::size_t dynamic_shared_bytes = 0;
  std::function<void()> thread_body;
};

/// The place of a `__syncthreads` in the source.
struct BarrierSite {
  std::string file;  ///< Its name alone.
  unsigned line = 0;

  auto operator<=>(const BarrierSite&) const = default;
};

struct Schedule {
  std::uint64_t random_state = 0;
  std::optional<BarrierSite> skipped;
  std::set<BarrierSite> reached;
};

/// Returns the rule that a thread broke, if one did.
std::optional<std::string> run_grid(const Grid& grid, Schedule& schedule);

// For the threads of a running grid.

/// What the lanes of a warp leave for each other when they meet.
struct Exchange {
  std::array<std::uint64_t, warp_size> words;
  std::array<float, 256> a;
  std::array<float, 256> b;
};

int lane();
/// To fill before the next `meet_warp`. It can be read from then until the one after.
Exchange& next_exchange();
void meet_warp(std::source_location site);
void meet_block(std::source_location site);
/// Every lane of a warp must give the same values, in the same order.
void expect_uniform(std::uint64_t value);
unsigned char* dynamic_shared_memory();
/// Ends the grid.
[[noreturn]] void fault(const char* rule, std::source_location site);

}  // namespace troupe::shim
