// Reads a strip of the 8-bit cache. model/device/cache_fp8.hpp has the format.
#pragma once

#include <cstddef>

namespace troupe::cpu {

/// Makes float16 of `count` codes, a multiple of 64. That is exact, and leaves them unscaled.
void widen_fp8(const std::byte* codes, int count, std::byte* halves);

}  // namespace troupe::cpu
