// The instructions of sm_80 and later that CUDA C++ hides or lacks. The emulator has a twin of this
// file, so keep it to one instruction a function.
//
// A pair is two elements of the 16-bit type T in one word, the first in the low half.
#pragma once

#include <cstring>
#include <type_traits>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

namespace troupe::cuda {

template <class T>
using Twice = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;

template <class To, class From>
__device__ __forceinline__ To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// sums[16, 8] += a[16, 16] times b[16, 8], by a whole warp. With g = lane / 4 and t = lane % 4:
///   a.x and a.y are columns 2t and 2t + 1 of rows g and g + 8, and a.z and a.w are 8 columns on;
///   b0 is rows 2t and 2t + 1 of column g, and b1 is 8 rows on;
///   the sums are columns 2t and 2t + 1 of row g, and then those of row g + 8.
template <class T>
__device__ __forceinline__ void multiply_add_tile(float* sums, uint4 a, unsigned b0, unsigned b1) {
  if constexpr (std::is_same_v<T, __half>) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
  } else {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
  }
}

/// Four tiles of 8 by 8 elements from shared memory, by a whole warp. Lane i gives the address of
/// row i % 8 of tile i / 8. It gets columns 2t and 2t + 1 of row g of each tile, or of its
/// transpose.
template <bool Transposes>
__device__ __forceinline__ uint4 load_tiles(const void* row) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(row));
  uint4 tiles;
  if constexpr (Transposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(tiles.x), "=r"(tiles.y), "=r"(tiles.z), "=r"(tiles.w)
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(tiles.x), "=r"(tiles.y), "=r"(tiles.z), "=r"(tiles.w)
                 : "r"(address)
                 : "memory");
  }
  return tiles;
}

/// Loads 16 bytes that no running kernel writes, and that are not worth a place in L1.
__device__ __forceinline__ uint4 load_once(const void* address) {
  uint4 bits;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
               : "l"(__cvta_generic_to_global(address)));
  return bits;
}

/// Starts to fill 16 bytes of shared memory, with zeros unless `reads`.
__device__ __forceinline__ void start_copy(void* to, const void* from, bool reads) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(static_cast<unsigned>(__cvta_generic_to_shared(to))),
                 "l"(__cvta_generic_to_global(from)), "r"(reads ? 16 : 0)
               : "memory");
}

/// Waits for this thread's copies. Other threads see them after a barrier.
__device__ __forceinline__ void finish_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

/// 2^x, or zero where that would be subnormal.
__device__ __forceinline__ float quick_exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

/// (a & mask) | more. The compiler makes two instructions of that where both are constants.
__device__ __forceinline__ unsigned and_or(unsigned a, unsigned mask, unsigned more) {
  unsigned result;
  asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(result) : "r"(a), "r"(mask), "r"(more));
  return result;
}

/// Rounds `value`, and gives it twice.
template <class T>
__device__ __forceinline__ unsigned pair_of(float value) {
  if constexpr (std::is_same_v<T, __half>) {
    return same_bits<unsigned>(__float2half2_rn(value));
  } else {
    return same_bits<unsigned>(__float2bfloat162_rn(value));
  }
}

/// a * b + c, rounded once. It keeps subnormals, as does the next.
template <class T>
__device__ __forceinline__ unsigned multiply_add_pairs(unsigned a, unsigned b, unsigned c) {
  return same_bits<unsigned>(
      __hfma2(same_bits<Twice<T>>(a), same_bits<Twice<T>>(b), same_bits<Twice<T>>(c)));
}

template <class T>
__device__ __forceinline__ unsigned multiply_pairs(unsigned a, unsigned b) {
  return same_bits<unsigned>(__hmul2(same_bits<Twice<T>>(a), same_bits<Twice<T>>(b)));
}

/// Two E4M3 bytes, each the nearest that is finite.
__device__ __forceinline__ unsigned round_to_e4m3(float first, float second) {
  return __nv_cvt_float2_to_fp8x2(make_float2(first, second), __NV_SATFINITE, __NV_E4M3);
}

}  // namespace troupe::cuda
