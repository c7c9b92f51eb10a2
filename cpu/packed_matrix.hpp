// Weights in the order that the matrix product reads them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/memory.hpp"
#include "cpu/thread_pool.hpp"
#include "model/device.hpp"

namespace troupe::cpu {

/// In int8, an output has a scale for each run of this many inputs. On SmolLM2-135M that halves the
/// divergence of one scale for each output, for 3% more bytes.
inline constexpr int group_inputs = 64;

/// A group of an int8 panel: the weights as [group_inputs / 2, 2 * lanes, 2], so that those of two
/// neighbouring inputs lie side by side, then a pair of vectors of bf16 scales.
constexpr std::int64_t group_bytes(int lanes) {
  return 2 * lanes * (size_of(DType::bf16) + group_inputs);
}

/// [panels, inputs, 2, lanes]: for each input, a panel holds a left and a right vector of weights.
/// They belong to consecutive outputs or, with a gate, to the gate and the value of the same
/// outputs. In bf16 the two are interleaved. In int8 a panel is a run of groups.
/// The last panel and the last group are padded with zeros.
struct PackedMatrix {
  const std::byte* data = nullptr;
  const float* bias = nullptr;  ///< [panels, 2, lanes], or null.
  DType dtype = DType::f32;     ///< Of the weights as they were loaded.
  bool int8 = false;
  Activation activation = Activation::none;
  bool gated = false;
  int outputs = 0;
  int inputs = 0;
  int lanes = 0;

  int panel_outputs() const { return gated ? lanes : 2 * lanes; }
  int num_panels() const;
  /// A slice is the least that a panel can be cut into: one input, or in int8 one group.
  int num_slices() const { return int8 ? divide_up(inputs, group_inputs) : inputs; }
  std::int64_t slice_bytes() const {
    return int8 ? group_bytes(lanes) : 2 * lanes * size_of(dtype);
  }
  std::int64_t panel_bytes() const { return num_slices() * slice_bytes(); }

  /// Adds one output's weights to `sums`, [inputs]. This is how an embedding is looked up.
  void add_row(int output, float* sums) const;
};

/// Without `int8`, keeps the type of the weights, unless the pieces differ: then all become f32.
PackedMatrix pack_matrix(const MatrixSpec& spec, bool int8, Arena& arena, ThreadPool& pool);

}  // namespace troupe::cpu
