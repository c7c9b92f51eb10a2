// Rotates queries and keys by their positions, and writes keys and values to the cache.
#pragma once

#include <cstddef>

#include "model/device.hpp"

namespace troupe::cpu {

/// Writes the n cosines and then the n sines for one position. Doing this once a step for all the
/// layers costs less than a table of every position would in memory and at start-up.
void compute_rotation(const RopeSpec& rope, int position, float* rotation);

/// Rotates `count` consecutive heads in place.
void rotate_heads(float* heads, int count, int head_size, const float* rotation, int frequencies);

/// Writes one position of a strip. What is stored is finite, so a weight of zero hides it.
void store_key_and_value(const float* key, const float* value, int head_size, DType dtype,
                         std::byte* strip, int position_in_strip);

}  // namespace troupe::cpu
