// Turns weights into 8-bit integers, and activations into 16-bit integers or bf16.
//
// The integers get 16 bits because a few of a row's elements are often hundreds of times the
// rest. It costs nothing on AVX2, whose exact products of bytes are no faster than those of 16
// bits.
#pragma once

#include <cstddef>

#include "cpu/matmul/packed_matrix.hpp"

namespace troupe::cpu {

/// Rewrites a packed panel, whose inputs are whole groups, in the int8 layout.
void quantize_panel(const std::byte* panel, DType dtype, int inputs, std::byte* to);

/// The 32-bit words that `quantize_row` writes: two inputs in each, for whole groups.
constexpr int quantized_words(int width) {
  return round_up(width, group_inputs) / 2;
}

/// `to` gets the bits of the integers, then one more float: the value of the integer 1, which
/// is NaN unless the whole row is finite.
void quantize_row(const float* row, int width, float* to);

/// Rounds to the nearest, and ties to even. `to` gets as many words, padded with zeros.
void round_row_to_bf16(const float* row, int width, float* to);

}  // namespace troupe::cpu
