// The names of the element types, as flags and config.json spell them.
#pragma once

#include <optional>
#include <string_view>

#include "model/device/tensor.hpp"

namespace troupe {

constexpr std::string_view name_of(DType dtype) {
  if (dtype == DType::bf16) return "bfloat16";
  return dtype == DType::f16 ? "float16" : "float32";
}

/// Also takes PyTorch's aliases, "float" and "half". Any other name, even "auto", gives none.
constexpr std::optional<DType> parse_dtype(std::string_view name) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    if (name == name_of(dtype)) return dtype;
  }
  if (name == "float") return DType::f32;
  if (name == "half") return DType::f16;
  return std::nullopt;
}

}  // namespace troupe
