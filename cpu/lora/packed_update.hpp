// One adapter's update of one matrix, in the order that the kernels read it. All is float32.
#pragma once

#include <vector>

#include "cpu/runtime/arithmetic.hpp"
#include "cpu/runtime/memory.hpp"
#include "model/device/low_rank.hpp"

namespace troupe::cpu {

/// The kernel takes this many ranks in a turn.
inline constexpr int rank_unit = 4;

/// The outputs that a matrix's own kernel finishes in one vector.
struct OutputVector {
  bool is_gate = false;
  Range outputs;
};

struct UpdateShape {
  int inputs = 0;
  std::vector<OutputVector> vectors;
};

/// B for one vector of outputs. It spans the ranks of every module that has an output there.
struct VectorFactor {
  const float* b = nullptr;  ///< [ranks, lanes], with the scale in it.
  Range ranks;               ///< Whole units. Empty if the outputs are unchanged.
};

struct PackedUpdate {
  const float* a = nullptr;  ///< [panels, inputs, 2 * lanes]. Null if there is no update.
  int num_panels = 0;
  std::vector<VectorFactor> factors;  ///< One for each of the shape's vectors.
};

/// What one row of a product gains.
struct RowUpdate {
  const VectorFactor* factors = nullptr;  ///< Null for nothing.
  const float* reduced = nullptr;         ///< A x
};

/// The floats that A x takes, for this many rows of A.
int padded_rank(int rank);

PackedUpdate pack_update(const LowRankUpdate& update, const UpdateShape& shape, Arena& arena);

}  // namespace troupe::cpu
