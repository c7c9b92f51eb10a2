// Makes a strip's keys from its latents.
#pragma once

#include <cstddef>

#include "model/device/tensor.hpp"

namespace troupe::cpu {

/// Copies [strip_positions, head size] to [head size, strip_positions].
void transpose_strip(const std::byte* values, DType dtype, int head_size, std::byte* keys);

}  // namespace troupe::cpu
