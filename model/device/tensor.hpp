// A view of weights in host memory. Transposing and sharding are views, so nothing is copied twice.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/support/check.hpp"

namespace troupe {

/// Only the KV cache may be `fp8`; see cache_fp8.hpp.
enum class DType : std::uint8_t { f32, f16, bf16, fp8 };

constexpr std::int64_t size_of(DType dtype) {
  if (dtype == DType::fp8) return 1;
  return dtype == DType::f32 ? 4 : 2;
}

/// The most that rounding a number to the type changes it, relative to its size.
constexpr double rounding_of(DType dtype) {
  if (dtype == DType::f32) return 0x1p-24;
  if (dtype == DType::fp8) return 0x1p-5;
  return dtype == DType::bf16 ? 0x1p-8 : 0x1p-11;
}

class CodedMatrix;

/// A matrix; a vector is one row. `data` need not be aligned. A quantized one has `coded` in place
/// of `data`, and cannot be transposed. Its `dtype` is the type to widen it to, where that is
/// needed, and its `row_stride` counts rows of `coded`.
struct TensorView {
  const std::byte* data = nullptr;
  DType dtype = DType::f32;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t row_stride = 0;  ///< In elements.
  std::int64_t col_stride = 1;
  const CodedMatrix* coded = nullptr;
  std::int64_t first_row = 0;  ///< Within `coded`, as is the next.
  std::int64_t first_col = 0;

  const std::byte* at(std::int64_t row, std::int64_t col) const {
    return data + (row * row_stride + col * col_stride) * size_of(dtype);
  }

  /// Which row of `coded` one of these is.
  std::int64_t coded_row(std::int64_t row) const { return first_row + row * row_stride; }

  TensorView transposed() const {
    TROUPE_CHECK(coded == nullptr);
    return {data, dtype, cols, rows, col_stride, row_stride};
  }

  TensorView slice_rows(std::int64_t first, std::int64_t count) const {
    TensorView part = starting_at(first, 0);
    part.rows = count;
    return part;
  }

  /// The even rows from `first` = 0, or the odd ones from 1.
  TensorView every_other_row(std::int64_t first) const {
    TensorView part = slice_rows(first, rows / 2);
    part.row_stride *= 2;
    return part;
  }

  TensorView slice_cols(std::int64_t first, std::int64_t count) const {
    TensorView part = starting_at(0, first);
    part.cols = count;
    return part;
  }

 private:
  TensorView starting_at(std::int64_t row, std::int64_t col) const {
    TensorView moved = *this;
    if (coded == nullptr) {
      moved.data = at(row, col);
    } else {
      moved.first_row = coded_row(row);
      moved.first_col += col;
    }
    return moved;
  }
};

inline TensorView view_of(const CodedMatrix& coded, DType dtype, std::int64_t rows,
                          std::int64_t cols) {
  return {.dtype = dtype, .rows = rows, .cols = cols, .row_stride = 1, .coded = &coded};
}

/// `values` is [rows, cols].
inline TensorView view_of(std::span<const float> values, std::int64_t cols) {
  return {std::as_bytes(values).data(), DType::f32, std::ssize(values) / cols, cols, cols};
}

}  // namespace troupe
