#include "cpu/matmul/update_shape.hpp"

#include "cpu/runtime/simd.hpp"

namespace troupe::cpu {

UpdateShape update_shape_of(const PackedMatrix& matrix) {
  UpdateShape shape{matrix.inputs};
  const int lanes = vector_lanes();
  const auto add = [&](Range outputs, int padded_outputs) {
    for (int first = 0; first < padded_outputs; first += lanes) {
      const Range own = Range{first, first + lanes}.shifted(outputs.first).within(outputs);
      if (matrix.gated) shape.vectors.push_back({true, own});
      shape.vectors.push_back({false, own});
    }
  };
  if (matrix.coded.empty()) add({0, matrix.outputs}, matrix.num_panels() * matrix.panel_outputs());
  for (const Section& section : matrix.coded) add(section.outputs, section.num_panels * 2 * lanes);
  return shape;
}

}  // namespace troupe::cpu
