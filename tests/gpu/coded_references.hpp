// Random quantized matrices, and their products in float64.
#pragma once

#include <deque>

#include "model/device/convert.hpp"
#include "tests/gpu/bench.hpp"
#include "tests/support/random_codes.hpp"

namespace troupe::test {

/// Keeps the matrices behind views.
class RandomPieces {
 public:
  TensorView make(const Codec& codec, int rows, int cols, bool is_reordered = false) {
    return made_.emplace_back(codec, rows, cols, made_.size() + 1, is_reordered).view();
  }
  TensorView make(const std::string& name, int rows, int cols, bool is_reordered = false) {
    if (name != "floats") return make(real_codec(name), rows, cols, is_reordered);
    return view_of(floats_.emplace_back(exact_values(rows * cols, floats_.size() + 1)), cols);
  }

 private:
  std::deque<RandomCodes> made_;
  std::deque<Values> floats_;
};

inline Values decoded(const std::vector<TensorView>& parts) {
  Values weights;
  for (const TensorView& part : parts) {
    for (int row = 0; row < part.rows; ++row) {
      weights.resize(weights.size() + part.cols);
      widen_row(part, row, std::span(weights).last(part.cols));
    }
  }
  return weights;
}

/// No input is above 1, and each weight may be rounded to `dtype` before it is used.
inline std::vector<Expected> coded_product(const Values& in, const std::vector<TensorView>& parts,
                                           DType dtype) {
  const auto inputs = static_cast<int>(parts.front().cols);
  const Values weights = decoded(parts);
  std::vector<Expected> results = product(in, weights, inputs);
  for (Expected& each : results) {
    const double size = each.tolerance / ((inputs + 2) * rounding);  // Of all its terms.
    each.tolerance += rounding_of(dtype) * size + inputs * 0x1p-25;
  }
  return results;
}

}  // namespace troupe::test
