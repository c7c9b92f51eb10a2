// The defaults of the limits on requests' memory, where the machine or its container has little.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace troupe {

/// At most a sixteenth of the free memory, since the KV cache takes half and requests can hold
/// several times each limit. A power of two, so that it seldom differs from one start to the next.
constexpr std::int64_t fit_to_memory(std::int64_t usual_bytes, std::int64_t free_bytes) {
  constexpr std::int64_t least_bytes = 32 << 20;
  const auto part = std::bit_floor(static_cast<std::uint64_t>(free_bytes / 16));
  return std::clamp(static_cast<std::int64_t>(part), least_bytes, usual_bytes);
}

}  // namespace troupe
