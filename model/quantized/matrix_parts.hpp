// What every format brings a matrix to: codes and scales that lie row by row.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/device/codec.hpp"
#include "model/quantized/grid.hpp"

namespace troupe {

struct MatrixParts {
  Codec codec;
  Grid codes;              ///< A row for each output, as `code_at` reads it.
  bool is_signed = false;  ///< The codes are int8, so 128 is added as they are read.
  std::int64_t rows_per_scale = 1;
  std::vector<float> scales;              ///< [runs of rows, spans]
  std::vector<std::uint8_t> zero_points;  ///< Empty, or one for each scale.
  Grid sub_scales;                        ///< [outputs, groups], if the codec has them.
  /// Empty, or the inputs in the order of their groups. `codes` keeps the inputs' own order.
  std::vector<std::int32_t> order;
};

std::shared_ptr<const CodedMatrix> make_coded_matrix(std::string name, std::int64_t num_inputs,
                                                     MatrixParts parts);

}  // namespace troupe
