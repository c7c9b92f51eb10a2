#include "cpu/attention/transpose.hpp"

#include <cstdint>
#include <cstring>

#include "cpu/attention/kv_cache.hpp"

namespace troupe::cpu {
namespace {

// Every CPU that we run on has vectors of 16 bytes, so these need no version for each.
using EightHalves [[gnu::vector_size(16)]] = std::uint16_t;
using FourWords [[gnu::vector_size(16)]] = std::uint32_t;

void interleave(EightHalves first, EightHalves second, EightHalves* to) {
  to[0] = __builtin_shufflevector(first, second, 0, 8, 1, 9, 2, 10, 3, 11);
  to[1] = __builtin_shufflevector(first, second, 4, 12, 5, 13, 6, 14, 7, 15);
}

void interleave(FourWords first, FourWords second, FourWords* to) {
  to[0] = __builtin_shufflevector(first, second, 0, 4, 1, 5);
  to[1] = __builtin_shufflevector(first, second, 2, 6, 3, 7);
}

/// Interleaving the upper rows with the lower ones, once for each halving of `Side`, transposes.
template <class Line, int Side>
void transpose_square(const std::byte* from, int from_stride, std::byte* to, int to_stride) {
  Line lines[Side];
#pragma GCC unroll 8
  for (int row = 0; row < Side; ++row)
    std::memcpy(&lines[row], from + row * from_stride, sizeof(Line));
#pragma GCC unroll 3
  for (int run = 1; run < Side; run *= 2) {
    Line mixed[Side];
#pragma GCC unroll 4
    for (int row = 0; row < Side / 2; ++row)
      interleave(lines[row], lines[Side / 2 + row], mixed + 2 * row);
#pragma GCC unroll 8
    for (int row = 0; row < Side; ++row) lines[row] = mixed[row];
  }
#pragma GCC unroll 8
  for (int row = 0; row < Side; ++row) std::memcpy(to + row * to_stride, &lines[row], sizeof(Line));
}

template <class Line, int Side>
void transpose_squares(const std::byte* values, int head_size, std::byte* keys) {
  constexpr int bytes = sizeof(Line) / Side;
  for (int position = 0; position < strip_positions; position += Side) {
    for (int at = 0; at < head_size; at += Side) {
      transpose_square<Line, Side>(values + (position * head_size + at) * bytes, head_size * bytes,
                                   keys + (at * strip_positions + position) * bytes,
                                   strip_positions * bytes);
    }
  }
}

}  // namespace

void transpose_strip(const std::byte* values, DType dtype, int head_size, std::byte* keys) {
  if (dtype == DType::f32) return transpose_squares<FourWords, 4>(values, head_size, keys);
  transpose_squares<EightHalves, 8>(values, head_size, keys);
}

}  // namespace troupe::cpu
