#include "model/checkpoint/tensor_conversion.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "core/error.hpp"
#include "model/checkpoint/scratch_pages.hpp"
#include "model/device/convert.hpp"

namespace troupe {
namespace {

void require_f16_range(const std::string& name, std::span<const float> values) {
  constexpr float rounds_to_infinity = 65520;
  const auto large = std::ranges::find_if(
      values, [](float value) { return std::abs(value) >= rounds_to_infinity; });
  if (large == values.end()) return;
  throw SetupError(fmt::format(
      "the tensor {} holds {}, but float16 ends at 65504; use --dtype bfloat16 or float32", name,
      *large));
}

}  // namespace

Tensor convert_tensor(const std::string& name, const TensorView& from, DType dtype) {
  const std::int64_t row_bytes = from.cols * size_of(dtype);
  const auto pages = map_scratch_pages(from.rows * row_bytes);
  std::vector<float> values(from.cols);
  for (std::int64_t row = 0; row < from.rows; ++row) {
    widen(from.at(row, 0), from.dtype, values);
    if (dtype == DType::f16) require_f16_range(name, values);
    narrow(values, dtype, pages.get() + row * row_bytes);
  }
  return {{pages.get(), dtype, from.rows, from.cols, from.cols}, pages};
}

}  // namespace troupe
