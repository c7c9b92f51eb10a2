// Weights in the order that the matrix product reads them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/coded/coded_weights.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/memory_budget.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "model/device/device.hpp"

namespace troupe::cpu {

/// In int8, an output has a scale for each run of this many inputs. On SmolLM2-135M that halves the
/// divergence of one scale for each output, for 3% more bytes.
inline constexpr int group_inputs = 64;

/// A group of an int8 panel: the weights as [group_inputs / 2, 2 * lanes, 2], so that those of two
/// neighbouring inputs lie side by side, then a pair of vectors of bf16 scales. When rotated, four
/// inputs lie side by side.
constexpr std::int64_t group_bytes(int lanes) {
  return 2 * lanes * (size_of(DType::bf16) + group_inputs);
}

/// How a matrix is stored, and what the activations that meet it are rounded to.
enum class Encoding : std::uint8_t {
  plain,    ///< In the type that it was loaded in. Activations stay float32.
  pairs,    ///< A word holds an output's bf16 weights for two inputs. Activations become bf16.
  int8,     ///< Activations become 16-bit integers.
  rotated,  ///< Weights and activations are both 8-bit integers; see hadamard.hpp.
};

constexpr bool is_int8(Encoding encoding) {
  return encoding == Encoding::int8 || encoding == Encoding::rotated;
}

/// [panels, inputs, 2, lanes]: for each input, a panel holds a left and a right vector of weights.
/// They belong to consecutive outputs or, with a gate, to the gate and the value of the same
/// outputs. In plain bf16 the two are interleaved. In int8 a panel is a run of groups.
/// The last panel and the last slice are padded with zeros.
struct PackedMatrix {
  const std::byte* data = nullptr;
  const float* bias = nullptr;  ///< [panels, 2, lanes], or null.
  /// [inputs], or null: what undoes the gains that the weights were given; see input_gains.hpp.
  const float* inverse_gains = nullptr;
  DType dtype = DType::f32;  ///< Of the weights as they were loaded.
  Encoding encoding = Encoding::plain;
  Activation activation = Activation::none;
  float limit = 0;  ///< As in MatrixSpec, and so is the next.
  float slope = 0;
  bool gated = false;
  int outputs = 0;
  int inputs = 0;
  int lanes = 0;
  CodedWeights coded;  ///< If any piece is quantized. It then has no other weights, and no bias.

  int panel_outputs() const { return gated ? lanes : 2 * lanes; }
  int num_panels() const;
  /// A slice is the least that a panel can be cut into: one input, one pair or one group.
  int slice_inputs() const {
    return is_int8(encoding) ? group_inputs : encoding == Encoding::pairs ? 2 : 1;
  }
  int num_slices() const { return divide_up(inputs, slice_inputs()); }
  std::int64_t slice_bytes() const {
    if (is_int8(encoding)) return group_bytes(lanes);
    return 2 * lanes * size_of(dtype) * slice_inputs();
  }
  std::int64_t panel_bytes() const { return num_slices() * slice_bytes(); }

  /// Adds one output's weights to `sums`, [inputs]. This is how an embedding is looked up.
  void add_row(int output, float* sums) const;
};

/// Pieces that differ in type all become f32. `pairs` gives `plain` unless the type is bf16, and
/// an exact matrix is always `plain`.
PackedMatrix pack_matrix(const MatrixSpec& spec, Encoding encoding, MemoryBudget& budget,
                         Arena& arena, ThreadPool& pool);

/// For a spec that has quantized pieces; see pack_codes.hpp.
PackedMatrix pack_coded_matrix(const MatrixSpec& spec, bool byte_activations, MemoryBudget& budget,
                               Arena& arena, ThreadPool& pool);

}  // namespace troupe::cpu
