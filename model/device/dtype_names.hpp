// The names of the element types, as flags and config.json spell them.
#pragma once

#include <optional>
#include <string_view>

#include "model/device/tensor.hpp"

namespace troupe {

constexpr std::string_view name_of(DType dtype) {
  if (dtype == DType::fp8) return "fp8";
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

/// For the KV cache. vLLM's three names for 8-bit floats all give the one format that there is.
constexpr std::optional<DType> parse_kv_dtype(std::string_view name) {
  if (name == "fp8" || name == "fp8_e4m3" || name == "fp8_e5m2") return DType::fp8;
  return parse_dtype(name);
}

}  // namespace troupe
