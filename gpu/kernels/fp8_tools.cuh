// Packs of the cache's 8-bit floats. model/device/cache_fp8.hpp has the format.
#pragma once

#include "gpu/kernels/kernel_tools.cuh"
#include "gpu/kernels/ptx.cuh"
#include "model/device/cache_fp8.hpp"

namespace troupe::cuda {

/// The first is in the lowest byte.
using Fp8Codes = std::uint64_t;
static_assert(sizeof(Fp8Codes) == pack_size);

/// For a head whose greatest element has this size.
__device__ __forceinline__ float fp8_scale_for(float size) {
  const float scale = fmaxf(size / fp8::greatest, fp8::least_scale);
  return __uint_as_float(__float_as_uint(scale) & fp8::scale_mask);
}

/// Rounds to the nearest, and a tie to the even code. That must be no more than the greatest.
__device__ __forceinline__ unsigned fp8_code_of(float value) {
  const float size = fabsf(value);
  const unsigned bits = __float_as_uint(size);
  const unsigned rounded =
      bits + (bits >> fp8::float_shift & 1) + (1U << (fp8::float_shift - 1)) - 1;
  const unsigned code = size < fp8::least_normal
                            ? static_cast<unsigned>(rintf(size / fp8::least_step))
                            : (rounded >> fp8::float_shift) - fp8::rebias;
  return value < 0 ? code | 0x80 : code;
}

__device__ __forceinline__ Fp8Codes encode_fp8(const Pack& pack, float scale) {
  const float factor = 1 / scale;
  Fp8Codes codes = 0;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) codes |= Fp8Codes{fp8_code_of(pack.at[i] * factor)} << 8 * i;
  return codes;
}

/// The low or the high two of four codes, as a pair of `T`. Both types hold every code exactly.
template <class T>
__device__ __forceinline__ unsigned widen_codes(unsigned codes, bool takes_high) {
  const unsigned bytes = __byte_perm(codes, 0, takes_high ? 0x3424 : 0x1404);  // Each half's top.
  constexpr unsigned signs = 0x80008000;
  if constexpr (std::is_same_v<T, __half>) {
    return (bytes & signs) | (bytes & ~signs) >> (8 - fp8::half_shift);
  } else {
    // With a code's exponent in the place of its own, a bfloat16 is 2^112 times too small.
    const unsigned small = (bytes & signs) | (bytes & ~signs) >> (24 - fp8::float_shift);
    return multiply_pairs<T>(small, 0x77807780);
  }
}

/// Gives a pack of `T`, which holds each element since none is larger than the head's greatest was.
template <class T>
__device__ __forceinline__ uint4 decode_fp8(Fp8Codes codes, float scale) {
  unsigned pairs[pack_size / 2];
#pragma unroll
  for (int i = 0; i < pack_size / 2; ++i) {
    pairs[i] = widen_codes<T>(static_cast<unsigned>(codes >> i / 2 * 32), i % 2 == 1);
  }
  const uint4 widened{pairs[0], pairs[1], pairs[2], pairs[3]};
  if constexpr (std::is_same_v<T, __half>) {  // It has too little range for a scale.
    Pack pack = unpack<T>(&widened);
    scale_by(pack, scale);
    uint4 bits;
    store_pack(pack, reinterpret_cast<T*>(&bits));
    return bits;
  } else {
    const unsigned both = pair_of<T>(scale);
    return {multiply_pairs<T>(widened.x, both), multiply_pairs<T>(widened.y, both),
            multiply_pairs<T>(widened.z, both), multiply_pairs<T>(widened.w, both)};
  }
}

}  // namespace troupe::cuda
