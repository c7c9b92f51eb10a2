// GPTQ: codes as [words of inputs, outputs], with a scale and a zero point for each group.
#include <algorithm>

#include "core/support/arithmetic.hpp"
#include "model/quantized/format.hpp"
#include "model/quantized/scales.hpp"

namespace troupe {
namespace {

/// They are packed along the outputs. GPTQModel makes version 1 by one subtraction from each whole
/// word, so a zero point of 0 borrows from its neighbour, and only the same addition undoes that.
std::vector<std::uint8_t> read_gptq_zero_points(StoredMatrix& matrix, int bits,
                                                std::int64_t num_groups, int version) {
  const int per_word = 32 / bits;
  const std::uint32_t ones = bits == 4 ? 0x11111111 : 0x01010101;
  const Grid words =
      matrix.read(".qzeros", {"I32"}, {num_groups, divide_up(matrix.rows(), per_word)});
  // Some symmetric checkpoints say version 1 but store the middle code itself. vLLM never reads it.
  const auto middles = static_cast<std::byte>(bits == 4 ? 0x88 : 0x80);
  if (std::ranges::count(words.bytes(), middles) == std::ssize(words.bytes())) version = 2;
  std::vector<std::uint8_t> zero_points(matrix.rows() * num_groups);
  for (std::int64_t output = 0; output < matrix.rows(); ++output) {
    const std::int64_t col = output / per_word;
    const std::int64_t shift = output % per_word * bits;
    for (std::int64_t group = 0; group < num_groups; ++group) {
      const std::uint32_t word = words.at<std::uint32_t>(group, col) + (version == 1 ? ones : 0);
      zero_points[output * num_groups + group] = word >> shift & ((1 << bits) - 1);
    }
  }
  return zero_points;
}

MatrixParts read_gptq(StoredMatrix& matrix, const Schemes& schemes, int version) {
  const std::int64_t num_words = matrix.shape_of(".qweight").rows;
  const int bits = find_bits(matrix, ".qweight", num_words, schemes.bits);
  MatrixParts parts{
      .codec = {.bits = bits},
      .codes = matrix.read(".qweight", {"I32"}, {num_words, matrix.rows()}).transposed()};
  const std::int64_t num_groups =
      read_scales(matrix, ".scales", schemes.tiles, parts, ScaleAxes::inputs_first).cols;
  set_zero_points(read_gptq_zero_points(matrix, bits, num_groups, version), parts);
  if (matrix.has(".g_idx") || (schemes.needs_order && num_groups > 1))
    parts.order = read_input_order(matrix, ".g_idx", parts.codec);
  return parts;
}

}  // namespace

Format gptq_format(const Schemes& schemes, int version) {
  return {.name_ending = ".weight",
          .codes_ending = ".qweight",
          .codes_type = "I32",
          .other_endings = {".scales", ".qzeros", ".g_idx"},
          .read = [=](StoredMatrix& matrix) { return read_gptq(matrix, schemes, version); },
          .has_fixed_axes = true};
}

}  // namespace troupe
