// Packs of the cache's 8-bit floats. model/device/cache_fp8.hpp has the format.
#pragma once

#include "gpu/kernels/kernel_tools.cuh"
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

__device__ __forceinline__ float fp8_value_of(unsigned byte) {
  const unsigned code = byte & 0x7F;
  const float size = code < 16 ? static_cast<float>(code) * fp8::least_step
                               : __uint_as_float((code + fp8::rebias) << fp8::float_shift);
  return byte == code ? size : -size;
}

__device__ __forceinline__ Fp8Codes encode_fp8(const Pack& pack, float scale) {
  const float factor = 1 / scale;
  Fp8Codes codes = 0;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) codes |= Fp8Codes{fp8_code_of(pack.at[i] * factor)} << 8 * i;
  return codes;
}

/// Gives a pack of `T`, which holds each element since none is larger than the head's greatest was.
template <class T>
__device__ __forceinline__ uint4 decode_fp8(Fp8Codes codes, float scale) {
  T elements[pack_size];
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    elements[i] = from_float<T>(fp8_value_of(static_cast<unsigned>(codes >> 8 * i) & 0xFF) * scale);
  }
  uint4 bits;
  memcpy(&bits, elements, sizeof bits);
  return bits;
}

}  // namespace troupe::cuda
