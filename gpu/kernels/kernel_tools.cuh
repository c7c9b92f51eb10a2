// What every kernel needs: packs of elements, reductions over a block, and a checked launch.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "gpu/kernels/sizes.hpp"
#include "gpu/runtime/status.hpp"
#include "model/device/tensor.hpp"

namespace troupe::cuda {

inline constexpr unsigned all_lanes = 0xffffffffU;
inline constexpr float log2_e = 1.44269504F;

__device__ __forceinline__ int thread_index() {
  return static_cast<int>(threadIdx.x);
}

template <class T>
__device__ __forceinline__ float to_float(T value) {
  if constexpr (std::is_same_v<T, __half>) {
    return __half2float(value);
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return __bfloat162float(value);
  } else {
    return value;
  }
}

template <class T>
__device__ __forceinline__ T from_float(float value) {
  if constexpr (std::is_same_v<T, __half>) {
    return __float2half(value);
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return __float2bfloat16(value);
  } else {
    return value;
  }
}

/// A pack in registers. Index it only in unrolled loops, or it moves to local memory.
struct Pack {
  float at[pack_size];
};

/// `address` is a multiple of 16, here and in the loads and stores below.
__device__ __forceinline__ uint4 load_bits(const void* address) {
  return *static_cast<const uint4*>(address);
}

__device__ __forceinline__ void store_bits(uint4 bits, void* address) {
  *static_cast<uint4*>(address) = bits;
}

template <class T>
__device__ __forceinline__ Pack unpack(const uint4* bits) {
  T elements[pack_size];
  memcpy(elements, bits, sizeof elements);
  Pack pack;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) pack.at[i] = to_float(elements[i]);
  return pack;
}

template <class T>
__device__ __forceinline__ Pack load_pack(const T* from) {
  constexpr int loads = sizeof(T) / 2;
  uint4 bits[loads];
#pragma unroll
  for (int i = 0; i < loads; ++i) bits[i] = load_bits(from + i * pack_size / loads);
  return unpack<T>(bits);
}

template <class T>
__device__ __forceinline__ void store_pack(const Pack& pack, T* to) {
  constexpr int stores = sizeof(T) / 2;
  T elements[pack_size];
#pragma unroll
  for (int i = 0; i < pack_size; ++i) elements[i] = from_float<T>(pack.at[i]);
  uint4 bits[stores];
  memcpy(bits, elements, sizeof bits);
#pragma unroll
  for (int i = 0; i < stores; ++i) store_bits(bits[i], to + i * pack_size / stores);
}

__device__ __forceinline__ void add_to(Pack& sum, const Pack& term) {
#pragma unroll
  for (int i = 0; i < pack_size; ++i) sum.at[i] += term.at[i];
}

__device__ __forceinline__ void scale_by(Pack& pack, float factor) {
#pragma unroll
  for (float& value : pack.at) value *= factor;
}

__device__ __forceinline__ bool is_finite(float value) {
  return fabsf(value) <= FLT_MAX;
}

/// What a norm multiplies by. If the squares overflowed it is NaN, since zero would pass for a row
/// of zeros.
__device__ __forceinline__ float norm_scale(float mean_square, float epsilon) {
  return is_finite(mean_square) ? 1 / sqrtf(mean_square + epsilon) : NAN;
}

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Greatest {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

/// Combines each aligned run of `Lanes` lanes, and gives all of them the result. The whole warp
/// must call it.
template <int Lanes = warp_lanes, class T, class Combine>
__device__ __forceinline__ T reduce_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

/// Gives every thread the result. The whole block, of a power of two threads, must call it.
template <int Threads, class T, class Combine>
__device__ __forceinline__ T reduce_block(T value, Combine combine) {
  constexpr int warps = Threads / warp_lanes;
  __shared__ T of_warp[warps];
  value = reduce_lanes(value, combine);
  if (thread_index() % warp_lanes == 0) of_warp[thread_index() / warp_lanes] = value;
  __syncthreads();
  value = of_warp[thread_index() % warps];
  __syncthreads();  // The next call writes to the same array.
  return reduce_lanes<warps>(value, combine);
}

/// An RMS norm in place, at any alignment. The whole warp must call it.
template <class T>
__device__ __forceinline__ void normalize_in_warp(T* run, const float* weight, int size,
                                                  float epsilon) {
  const int lane = thread_index() % warp_lanes;
  float squares = 0;
  for (int i = lane; i < size; i += warp_lanes) squares += to_float(run[i]) * to_float(run[i]);
  const float scale = norm_scale(reduce_lanes(squares, Sum()) / static_cast<float>(size), epsilon);
  for (int i = lane; i < size; i += warp_lanes) {
    run[i] = from_float<T>(to_float(run[i]) * scale * weight[i]);
  }
}

struct Geometry {
  dim3 blocks;
  int threads = 0;
  int shared_bytes = 0;
};

template <class Args>
void launch(void (*kernel)(Args), const Geometry& geometry, const Args& args, cudaStream_t stream) {
  if (geometry.blocks.x == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = geometry.blocks;
  config.blockDim = dim3(geometry.threads);
  config.dynamicSmemBytes = geometry.shared_bytes;
  config.stream = stream;
  check(cudaLaunchKernelEx(&config, kernel, args), "launching a kernel");
}

/// Calls `use` with a value of the 16-bit type that `dtype` names.
template <class Use>
void with_element(DType dtype, const Use& use) {
  if (dtype == DType::f16) {
    use(__half{});
  } else {
    use(__nv_bfloat16{});
  }
}

}  // namespace troupe::cuda
