// NVFP4: two codes of E2M1 in a byte, times an E4M3 for each 16 inputs and one scale for them all.
#include <cmath>

#include "core/support/arithmetic.hpp"
#include "model/quantized/format.hpp"
#include "model/quantized/scales.hpp"

namespace troupe {
namespace {

MatrixParts read_nvfp4(StoredMatrix& matrix, std::string_view codes, std::string_view group_scales,
                       float scale) {
  constexpr int group_size = 16;
  return {.codec = {.kind = CodeKind::table,
                    .bits = 4,
                    .table = doubled_fp4,
                    .group_size = group_size,
                    .sub_scale_type = SubScaleType::e4m3},
          .codes = matrix.read(codes, {"U8"}, {matrix.rows(), divide_up(matrix.cols(), 2)}),
          .rows_per_scale = matrix.rows(),
          .scales = {scale / 2},
          .sub_scales = read_e4m3(matrix, group_scales,
                                  {matrix.rows(), divide_up(matrix.cols(), group_size)})};
}

MatrixParts read_modelopt_nvfp4(StoredMatrix& matrix) {
  // A stack's name does not end in "weight", so its scales' names add that.
  const std::string scales = matrix.has("_weight_scale") ? "_weight_scale" : "_scale";
  return read_nvfp4(matrix, "", scales, read_single_scale(matrix, scales + "_2"));
}

MatrixParts read_compressed_nvfp4(StoredMatrix& matrix) {
  const float scale = 1 / read_single_scale(matrix, "_global_scale");
  if (!std::isfinite(scale))
    matrix.refuse("_global_scale", "is too small to divide by; the checkpoint is damaged");
  return read_nvfp4(matrix, "_packed", "_scale", scale);
}

}  // namespace

Format nvfp4_format(Fp4Spelling spelling) {
  if (spelling == Fp4Spelling::maker) {
    return {.codes_type = "U8",
            .other_endings = {"_scale", "_scale_2", "_weight_scale", "_weight_scale_2"},
            .read = read_modelopt_nvfp4};
  }
  return {.codes_ending = "_packed",
          .codes_type = "U8",
          .other_endings = {"_scale", "_global_scale"},
          .read = read_compressed_nvfp4};
}

}  // namespace troupe
