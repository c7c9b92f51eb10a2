// The residual addition, and the norms.
#pragma once

#include "model/device/device.hpp"

namespace troupe::cpu {

/// A norm that has a bias, and whose weights and bias are followed by a vector of zeros.
struct PaddedNorm {
  explicit PaddedNorm(NormSpec given);

  NormSpec spec;
  int width;
};

/// One row of Device::add_norm. `delta` may be null, and may be `out`. It writes whole vectors.
void add_norm_row(float* residual, const float* delta, const PaddedNorm& norm, float* out);

/// One row of Device::normalize. It writes nothing past the norm's width.
void normalize_row(float* row, const PaddedNorm& norm);

}  // namespace troupe::cpu
