// Reads one tensor of a GGUF file, with its rows and columns back in their first order.
#pragma once

#include <optional>
#include <vector>

#include "model/gguf/header.hpp"
#include "model/gguf/tensor_rule.hpp"

namespace troupe::gguf {

/// As a matrix with the last dimension for its columns. A quantized one stays in its blocks.
/// Throws SetupError if a value or a scale is not finite.
Tensor read_matrix(const TensorInfo& tensor, const TensorRule& rule,
                   std::optional<DType> convert_to);

std::vector<float> read_floats(const TensorInfo& tensor, const TensorRule& rule = {});

}  // namespace troupe::gguf
