// Tries a tensor-parallel group's collective at start-up, so that a broken link never serves.
#pragma once

#include <memory>
#include <span>

#include "model/device/device.hpp"

namespace troupe {

/// Has the ranks sum known values, each on a thread of its own, and throws a SetupError if one
/// fails or gets a wrong sum. They must be fresh, and cannot load a model afterwards.
void check_group(std::span<const std::unique_ptr<Device>> ranks);

}  // namespace troupe
