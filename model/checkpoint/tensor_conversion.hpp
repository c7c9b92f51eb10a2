// A stored matrix in the type that --dtype asks for.
#pragma once

#include <string>

#include "model/checkpoint/weights.hpp"

namespace troupe {

/// `from` has plain, whole rows. A value beyond float16's range is a SetupError with the name.
Tensor convert_tensor(const std::string& name, const TensorView& from, DType dtype);

}  // namespace troupe
