// MXFP4: two codes of E2M1 in a byte, times a power of two for each 32 inputs.
#include "core/support/arithmetic.hpp"
#include "model/quantized/format.hpp"
#include "model/quantized/scales.hpp"

namespace troupe {
namespace {

MatrixParts read_mxfp4(StoredMatrix& matrix, std::string_view codes, std::string_view scales) {
  constexpr std::array tiles{Tile{1, 32}};
  MatrixParts parts{
      .codec = {.kind = CodeKind::table, .bits = 4, .table = doubled_fp4},
      .codes = matrix.read(codes, {"U8"}, {matrix.rows(), divide_up(matrix.cols(), 2)})};
  read_scales(matrix, scales, tiles, parts);
  for (float& scale : parts.scales) scale /= 2;
  return parts;
}

}  // namespace

Format mxfp4_format(Fp4Spelling spelling) {
  const std::string_view codes = spelling == Fp4Spelling::maker ? "_blocks" : "_packed";
  const std::string_view scales = spelling == Fp4Spelling::maker ? "_scales" : "_scale";
  return {.codes_ending = codes,
          .codes_type = "U8",
          .other_endings = {scales},
          .read = [=](StoredMatrix& matrix) { return read_mxfp4(matrix, codes, scales); }};
}

}  // namespace troupe
