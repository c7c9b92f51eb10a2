// AWQ: 4-bit codes as [inputs, outputs / 8] words, with a scale and a zero point for each group.
#include <algorithm>
#include <array>

#include "model/checkpoint/scratch_pages.hpp"
#include "model/quantized/format.hpp"
#include "model/quantized/scales.hpp"

namespace troupe {
namespace {

/// Which of a word's eight outputs each nibble holds, from the lowest.
constexpr std::array<int, 8> awq_outputs{0, 2, 4, 6, 1, 3, 5, 7};

using NibbleSquare = std::array<std::uint32_t, 8>;

/// Swaps the off-diagonal quarters of each square of `2 * Half` nibbles.
template <int Half>
void swap_quarters(NibbleSquare& words, std::uint32_t low_halves) {
#pragma GCC unroll 8
  for (int at = 0; at < 8; ++at) {
    if ((at & Half) != 0) continue;
    const std::uint32_t change = (words[at] >> 4 * Half ^ words[at + Half]) & low_halves;
    words[at] ^= change << 4 * Half;
    words[at + Half] ^= change;
  }
}

/// To [outputs, inputs / 8]. A band of inputs gives each output one whole cache line.
Grid awq_rows(const Grid& stored) {
  constexpr std::int64_t band = 16;
  const GridShape shape{stored.shape.cols * 8, stored.shape.rows / 8};
  const auto pages = map_scratch_pages(shape.rows * shape.cols * 4);
  for (std::int64_t first = 0; first < shape.cols; first += band) {
    for (std::int64_t col = 0; col < stored.shape.cols; ++col) {
      for (std::int64_t word = first; word < std::min(first + band, shape.cols); ++word) {
        NibbleSquare square;
        for (int at = 0; at < 8; ++at) square[at] = stored.at<std::uint32_t>(8 * word + at, col);
        swap_quarters<4>(square, 0x0000FFFF);
        swap_quarters<2>(square, 0x00FF00FF);
        swap_quarters<1>(square, 0x0F0F0F0F);
        for (int at = 0; at < 8; ++at) {
          const std::int64_t output = 8 * col + awq_outputs[at];
          std::memcpy(pages.get() + (output * shape.cols + word) * 4, &square[at], 4);
        }
      }
    }
  }
  return {pages, shape, 4};
}

MatrixParts read_awq(StoredMatrix& matrix, const Schemes& schemes) {
  if (matrix.rows() % 8 != 0 || matrix.cols() % 8 != 0)
    matrix.refuse(".qweight", "is of a matrix whose sides are not both multiples of 8");
  const std::int64_t num_words = matrix.rows() / 8;
  MatrixParts parts{
      .codec = {.bits = 4},
      .codes = awq_rows(matrix.read(".qweight", {"I32"}, {matrix.cols(), num_words}))};
  const std::int64_t num_groups =
      read_scales(matrix, ".scales", schemes.tiles, parts, ScaleAxes::inputs_first).cols;
  const Grid zeros = matrix.read(".qzeros", {"I32"}, {num_groups, num_words});
  std::vector<std::uint8_t> zero_points(parts.scales.size());
  for (std::int64_t at = 0; at < matrix.rows(); ++at) {
    const std::int64_t output = at / 8 * 8 + awq_outputs[at % 8];
    for (std::int64_t group = 0; group < num_groups; ++group)
      zero_points[output * num_groups + group] = code_at(zeros.row(group), 4, at);
  }
  set_zero_points(std::move(zero_points), parts);
  return parts;
}

}  // namespace

Format awq_format(const Schemes& schemes) {
  return {.name_ending = ".weight",
          .codes_ending = ".qweight",
          .codes_type = "I32",
          .other_endings = {".scales", ".qzeros"},
          .read = [schemes](StoredMatrix& matrix) { return read_awq(matrix, schemes); },
          .has_fixed_axes = true};
}

}  // namespace troupe
