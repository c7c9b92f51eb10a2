#include "model/quantized/grid.hpp"

#include <algorithm>

#include "core/support/check.hpp"
#include "model/checkpoint/scratch_pages.hpp"

namespace troupe {
namespace {

/// A band of rows gives each row of the result one whole cache line.
template <int Bytes>
void transpose_elements(const std::byte* from, GridShape shape, std::byte* to) {
  constexpr std::int64_t band = 64 / Bytes;
  for (std::int64_t first = 0; first < shape.rows; first += band) {
    const std::int64_t end = std::min(first + band, shape.rows);
    for (std::int64_t col = 0; col < shape.cols; ++col) {
      for (std::int64_t row = first; row < end; ++row) {
        std::memcpy(to + (col * shape.rows + row) * Bytes, from + (row * shape.cols + col) * Bytes,
                    Bytes);
      }
    }
  }
}

}  // namespace

Grid Grid::transposed() const {
  if (shape.rows == 1 || shape.cols == 1) return {data, shape.transposed(), element_bytes};
  TROUPE_CHECK(element_bytes <= 4);
  const auto pages = map_scratch_pages(size() * element_bytes);
  const auto transpose = element_bytes == 1   ? transpose_elements<1>
                         : element_bytes == 2 ? transpose_elements<2>
                                              : transpose_elements<4>;
  transpose(data.get(), shape, pages.get());
  return {pages, shape.transposed(), element_bytes};
}

}  // namespace troupe
