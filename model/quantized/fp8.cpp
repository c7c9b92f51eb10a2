// FP8: a byte of E4M3 for each weight, times a scale for its block, its row or the whole tensor.
#include "model/quantized/format.hpp"
#include "model/quantized/scales.hpp"

namespace troupe {
namespace {

MatrixParts read_fp8(StoredMatrix& matrix, const Schemes& schemes) {
  MatrixParts parts{.codec = {.kind = CodeKind::e4m3, .bits = 8},
                    .codes = read_e4m3(matrix, "", {matrix.rows(), matrix.cols()})};
  // All three multiply, whatever the name says. The second is ModelOpt's, for a stack.
  const char* ending = matrix.has("_scale_inv")      ? "_scale_inv"
                       : matrix.has("_weight_scale") ? "_weight_scale"
                                                     : "_scale";
  read_idle_zero_points(matrix, "_zero_point", read_scales(matrix, ending, schemes.tiles, parts));
  return parts;
}

}  // namespace

Format fp8_format(const Schemes& schemes) {
  return {.codes_type = "F8_E4M3",
          .other_endings = {"_scale", "_scale_inv", "_weight_scale", "_zero_point"},
          .read = [schemes](StoredMatrix& matrix) { return read_fp8(matrix, schemes); }};
}

}  // namespace troupe
