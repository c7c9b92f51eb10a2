// Adds or multiplies two rows, element by element.
#pragma once

#include "model/device/device.hpp"

namespace troupe::cpu {

/// One row of Device::combine. With `is_single`, the first of `other` serves the whole row.
void combine_row(float* into, const float* other, bool is_single, Combination::Kind kind,
                 int width);

/// sums += weight * row
void add_weighted_row(float* sums, const float* row, float weight, int width);

}  // namespace troupe::cpu
