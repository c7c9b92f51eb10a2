// The integers of compressed-tensors: a signed byte for each weight, or codes packed into words
// along the inputs. Packed ones are stored with half their range added.
#include <algorithm>

#include <fmt/core.h>

#include "core/support/arithmetic.hpp"
#include "model/quantized/format.hpp"
#include "model/quantized/scales.hpp"

namespace troupe {
namespace {

/// They are packed along the outputs, or are signed bytes.
std::vector<std::uint8_t> read_integer_zero_points(StoredMatrix& matrix, int bits,
                                                   GridShape shape) {
  constexpr std::string_view ending = "_zero_point";
  std::vector<std::uint8_t> codes(shape.rows * shape.cols);
  if (matrix.entry(ending).dtype_name == "I32") {
    const GridShape packed{divide_up(shape.rows * bits, 32), shape.cols};
    const Grid columns = matrix.read(ending, {"I32"}, packed).transposed();
    for (std::int64_t row = 0; row < shape.rows; ++row) {
      for (std::int64_t col = 0; col < shape.cols; ++col)
        codes[row * shape.cols + col] = code_at(columns.row(col), bits, row);
    }
    return codes;
  }
  const Grid bytes = matrix.read(ending, {"I8"}, shape);
  std::ranges::transform(bytes.bytes(), codes.begin(), [&](std::byte byte) {
    const int value = (static_cast<int>(byte) ^ 0x80) - 0x80;
    const int code = value + (1 << (bits - 1));
    if (code >> bits != 0)
      matrix.refuse(ending, fmt::format("holds {}, which does not fit {} bits", value, bits));
    return static_cast<std::uint8_t>(code);
  });
  return codes;
}

void read_integer_scales(StoredMatrix& matrix, const Schemes& schemes, MatrixParts& parts) {
  const GridShape shape = read_scales(matrix, "_scale", schemes.tiles, parts);
  const bool has_zero_points = schemes.needs_zero_points || matrix.has("_zero_point");
  set_zero_points(has_zero_points ? read_integer_zero_points(matrix, parts.codec.bits, shape)
                                  : std::vector<std::uint8_t>(),
                  parts);
  if (schemes.needs_order || matrix.has("_g_idx"))
    parts.order = read_input_order(matrix, "_g_idx", parts.codec);
}

MatrixParts read_int8(StoredMatrix& matrix, const Schemes& schemes) {
  MatrixParts parts{.codec = {.bits = 8},
                    .codes = matrix.read("", {"I8"}, {matrix.rows(), matrix.cols()}),
                    .is_signed = true};
  read_integer_scales(matrix, schemes, parts);
  return parts;
}

/// The last word of a row may be part empty, so only this tensor has the true width.
void check_unpacked_shape(StoredMatrix& matrix) {
  if (!matrix.has("_shape")) return;
  const Grid sizes = matrix.read("_shape", {"I64", "I32"}, {2, 1});
  const auto size = [&](int axis) -> std::int64_t {
    return sizes.element_bytes == 8 ? sizes.at<std::int64_t>(axis, 0)
                                    : sizes.at<std::int32_t>(axis, 0);
  };
  if (size(0) == matrix.rows() && size(1) == matrix.cols()) return;
  matrix.refuse("_shape", fmt::format("holds [{}, {}], but config.json implies [{}, {}]", size(0),
                                      size(1), matrix.rows(), matrix.cols()));
}

MatrixParts read_packed_integers(StoredMatrix& matrix, const Schemes& schemes) {
  check_unpacked_shape(matrix);
  const std::int64_t num_words = matrix.shape_of("_packed").cols;
  MatrixParts parts{.codec = {.bits = find_bits(matrix, "_packed", num_words, schemes.bits)},
                    .codes = matrix.read("_packed", {"I32"}, {matrix.rows(), num_words})};
  read_integer_scales(matrix, schemes, parts);
  return parts;
}

}  // namespace

Format int8_format(const Schemes& schemes) {
  return {.codes_type = "I8",
          .other_endings = {"_scale", "_zero_point", "_g_idx"},
          .read = [schemes](StoredMatrix& matrix) { return read_int8(matrix, schemes); }};
}

Format packed_integer_format(const Schemes& schemes) {
  return {
      .codes_ending = "_packed",
      .codes_type = "I32",
      .other_endings = {"_scale", "_zero_point", "_g_idx", "_shape"},
      .read = [schemes](StoredMatrix& matrix) { return read_packed_integers(matrix, schemes); }};
}

}  // namespace troupe
