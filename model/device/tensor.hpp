// A view of weights in host memory. Transposing and sharding are views, so nothing is copied twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace troupe {

enum class DType : std::uint8_t { f32, f16, bf16 };

constexpr std::int64_t size_of(DType dtype) {
  return dtype == DType::f32 ? 4 : 2;
}

/// The most that rounding a number to the type changes it, relative to its size.
constexpr double rounding_of(DType dtype) {
  if (dtype == DType::f32) return 0x1p-24;
  return dtype == DType::bf16 ? 0x1p-8 : 0x1p-11;
}

/// A matrix; a vector is one row. `data` need not be aligned.
struct TensorView {
  const std::byte* data = nullptr;
  DType dtype = DType::f32;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t row_stride = 0;  ///< In elements.
  std::int64_t col_stride = 1;

  const std::byte* at(std::int64_t row, std::int64_t col) const {
    return data + (row * row_stride + col * col_stride) * size_of(dtype);
  }

  TensorView transposed() const { return {data, dtype, cols, rows, col_stride, row_stride}; }

  TensorView slice_rows(std::int64_t first, std::int64_t count) const {
    return {at(first, 0), dtype, count, cols, row_stride, col_stride};
  }

  /// The even rows from `first` = 0, or the odd ones from 1.
  TensorView every_other_row(std::int64_t first) const {
    return {at(first, 0), dtype, rows / 2, cols, 2 * row_stride, col_stride};
  }

  TensorView slice_cols(std::int64_t first, std::int64_t count) const {
    return {at(0, first), dtype, rows, count, row_stride, col_stride};
  }
};

/// `values` is [rows, cols].
inline TensorView view_of(std::span<const float> values, std::int64_t cols) {
  return {std::as_bytes(values).data(), DType::f32, std::ssize(values) / cols, cols, cols};
}

}  // namespace troupe
