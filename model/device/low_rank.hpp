// What a LoRA adapter is to a device: for some matrices, W x becomes W x + B (A x).
#pragma once

#include <vector>

#include "model/device/device.hpp"
#include "model/device/tensor.hpp"

namespace troupe {

/// A run of a matrix's outputs, and their rows of B.
struct LowRankPiece {
  bool is_gate = false;
  int first_output = 0;
  int first_rank = 0;  ///< Where its columns start among the rows of A.
  TensorView b;        ///< [outputs, rank]
  float scale = 1;     ///< Multiplies `b`.
};

/// A fused matrix has several modules, each with a part of A and with one or more pieces of B.
struct LowRankUpdate {
  Matrix matrix{};
  std::vector<TensorView> a;    ///< As parts [rank, inputs], stacked along the ranks.
  std::vector<LowRankPiece> b;  ///< They do not overlap. Outputs that none covers are unchanged.
};

struct AdaptedMatrix {
  Matrix matrix{};
  int num_modules = 1;  ///< The most parts that its A may have.
};

/// The most that adapters will ask of a device.
struct AdapterRoom {
  int num_slots = 0;
  int max_rank = 0;  ///< Of one module.
  int max_rows = 0;
  std::vector<AdaptedMatrix> matrices;
};

}  // namespace troupe
