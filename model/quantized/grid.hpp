// A stored tensor of any type, seen as rows and columns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>

namespace troupe {

struct GridShape {
  std::int64_t rows = 0;
  std::int64_t cols = 0;

  GridShape transposed() const { return {cols, rows}; }
  bool operator==(const GridShape&) const = default;
};

struct Grid {
  std::shared_ptr<const std::byte> data;  ///< It need not be aligned.
  GridShape shape;
  int element_bytes = 1;

  std::int64_t size() const { return shape.rows * shape.cols; }
  std::span<const std::byte> bytes() const {
    return {data.get(), static_cast<std::size_t>(size() * element_bytes)};
  }
  const std::byte* row(std::int64_t index) const {
    return data.get() + index * shape.cols * element_bytes;
  }
  template <class Element>
  Element at(std::int64_t row_index, std::int64_t col) const {
    Element element{};
    std::memcpy(&element, row(row_index) + col * sizeof element, sizeof element);
    return element;
  }

  /// A copy, for elements of up to 4 bytes. It reads these rows in order, a few at a time.
  Grid transposed() const;
};

/// Of codes of 4 or 8 bits that lie end to end, the lowest bits first.
inline std::uint8_t code_at(const std::byte* codes, int bits, std::int64_t index) {
  if (bits == 8) return static_cast<std::uint8_t>(codes[index]);
  return static_cast<std::uint8_t>(codes[index / 2]) >> (index % 2 * 4) & 15;
}

}  // namespace troupe
