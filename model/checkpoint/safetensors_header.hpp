// Reads and checks the table of tensors at the start of a safetensors file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/checkpoint/file.hpp"
#include "model/device/tensor.hpp"

namespace troupe {

struct TensorEntry {
  std::string name;
  std::string dtype_name;
  std::optional<DType>
      dtype;  ///< Unset for other types, which do no harm until they are asked for.
  std::vector<std::int64_t> shape;
  std::int64_t offset = 0;  ///< From the start of the file.
  std::int64_t bytes = 0;
};

/// 0 for a type that nothing here reads.
int element_bytes(std::string_view dtype_name);

/// Every entry lies inside the file and apart from the others, and one whose type has
/// `element_bytes` is as long as its shape says. Throws SetupError otherwise.
std::vector<TensorEntry> read_safetensors_header(const File& file);

}  // namespace troupe
