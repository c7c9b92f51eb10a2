// Compares a device with a trusted one at start-up, so that a faulty one never serves.
#pragma once

#include "model/config.hpp"
#include "model/device/device.hpp"
#include "model/device/tensor.hpp"

namespace troupe {

/// Runs every op that the model uses on both, with small inputs in the model's shapes, and throws a
/// SetupError that names the first op to fail or differ. `device` rounds to `dtype`; `reference`
/// keeps float32. Both must be fresh lone ranks, and neither can load a model afterwards.
void check_device(Device& device, Device& reference, const ModelConfig& config, DType dtype,
                  bool tries_adapters = false);

}  // namespace troupe
