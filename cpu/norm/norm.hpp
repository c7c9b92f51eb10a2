// The residual addition and the norm that follows it.
#pragma once

#include "model/device/device.hpp"

namespace troupe::cpu {

/// Pads the weights and the bias, which it adds if there is none, with zeros to whole vectors.
NormSpec pad_norm(NormSpec spec);

/// One row of Device::add_norm, with a padded norm. `delta` may be null, and may be `out`.
void add_norm_row(float* residual, const float* delta, const NormSpec& norm, float* out, int width);

}  // namespace troupe::cpu
