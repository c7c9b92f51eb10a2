// The units that kernels work in, shared with the host code that lays memory out for them.
#pragma once

#include "core/support/arithmetic.hpp"

namespace troupe::cuda {

inline constexpr int warp_lanes = 32;
/// Elements in a pack, which is one 16-byte load of a 16-bit type. Rows are padded to whole packs.
inline constexpr int pack_size = 8;
/// cuBLASLt's FP8 products take rows in multiples of this, so buffers have room for such.
inline constexpr int padded_row_unit = 16;

constexpr int stride_for(int width) {
  return round_up(width, pack_size);
}

}  // namespace troupe::cuda
