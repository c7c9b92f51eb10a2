// Rotates groups of weights and of activations, so that both can be rounded to 8-bit integers.
//
// A few of a row's activations are often hundreds of times the rest, and would take all of a byte's
// range. A Hadamard transform shares them out over the group. It is orthogonal, so a dot product is
// unchanged when both sides get it. On SmolLM2-135M the divergence falls from 0.008 to 0.002.
#pragma once

#include <cstddef>

#include "cpu/matmul/packed_matrix.hpp"

namespace troupe::cpu {

/// Weights are stored this much higher, since the instruction takes one side unsigned.
inline constexpr int weight_offset = 128;

/// A group of activations is these 32-bit words: what undoes the offset in a sum, the signed bytes,
/// and the float value of the integer 1.
inline constexpr int rotated_group_words = 1 + group_inputs / 4 + 1;

/// Rewrites a packed panel, whose inputs are whole groups, in the `rotated` encoding.
void rotate_panel(const std::byte* panel, DType dtype, int inputs, std::byte* to);

/// `to` gets whole groups.
void rotate_row(const float* row, int width, float* to);

/// Turns a group of rotated weights back, in place.
void unrotate_weights(float* group);

}  // namespace troupe::cpu
