// What FlashInfer's paged kernel takes from CUDA and from the library's lowest headers, on the
// emulator and under their names. What only its unused branches name is declared and no more.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <deque>
#include <limits>
#include <source_location>
#include <type_traits>
#include <utility>
#include <vector>

#include "gpu/kernels/kernel_tools.cuh"
#include "gpu/kernels/ptx.cuh"
#include "tests/gpu/shim/machine.hpp"
#include "tests/gpu/shim/poisoned_memory.hpp"
#include "tests/gpu/shim/state.hpp"

#define __CUDA_ARCH__ 800
#define DEFINE_HAS_MEMBER(member) \
  template <class T>              \
  inline constexpr bool has_##member##_v = requires(T& owner) { owner.member; };

using half = __half;
using nv_bfloat16 = __nv_bfloat16;

template <class T>
struct ShimPair {
  T x, y;
};
using half2 = ShimPair<__half>;
using __nv_bfloat162 = ShimPair<__nv_bfloat16>;

inline __nv_bfloat162 __floats2bfloat162_rn(float x, float y) {
  return {__float2bfloat16(x), __float2bfloat16(y)};
}

inline __nv_bfloat162 __hmul2(__nv_bfloat162 a, __nv_bfloat162 b) {
  return __floats2bfloat162_rn(__bfloat162float(a.x) * __bfloat162float(b.x),
                               __bfloat162float(a.y) * __bfloat162float(b.y));
}

inline float2 make_float2(float x, float y) {
  return {x, y};
}

struct __nv_fp8_e4m3 {
  std::uint8_t __x;
};

struct uint2 {
  unsigned x, y;
};

template <class T>
T __ldca(const T* address);
extern const dim3 gridDim;
unsigned __shfl_sync(unsigned mask, unsigned value, unsigned lane);

namespace cuda {
namespace std = ::std;
}

namespace cooperative_groups {

struct Block {
  void sync(std::source_location site = std::source_location::current()) { __syncthreads(site); }
};

inline Block this_thread_block() {
  return {};
}

}  // namespace cooperative_groups

namespace flashinfer {

using ::max;
using std::swap;

enum class PosEncodingMode { kNone, kRoPELlama };

inline float max(float a, float b) {
  return std::fmax(a, b);
}

template <class A, class B>
constexpr A ceil_div(A a, B b) {
  return (a + b - 1) / b;
}

inline unsigned sub_if_greater_or_zero(unsigned a, unsigned b) {
  return a > b ? a - b : 0;
}

struct uint_fastdiv {
  uint_fastdiv(unsigned value = 0) : divisor(value) {}
  operator unsigned() const { return divisor; }
  void divmod(unsigned value, unsigned& quotient, unsigned& rest) const {
    quotient = value / divisor;
    rest = value % divisor;
  }

  unsigned divisor;
};

template <class To, class From>
struct vec_cast {
  template <std::size_t Count>
  static void cast(To* to, const From* from) {
    for (std::size_t i = 0; i < Count; ++i) to[i] = troupe::cuda::from_float<To>(from[i]);
  }
};

template <class T, std::size_t Count>
struct vec_t {
  static void memcpy(T* to, const T* from) { std::copy_n(from, Count, to); }
  void fill(T value) { std::fill_n(at, Count, value); }
  void load(const T* from) { memcpy(at, from); }
  void store(T* to) const { memcpy(to, at); }
  T& operator[](std::size_t i) { return at[i]; }

  T at[Count];
};

namespace math {

inline constexpr float inf = std::numeric_limits<float>::infinity();
inline constexpr float log2e = troupe::cuda::log2_e;

inline float ptx_exp2(float x) {
  return std::exp2(x);
}

inline float ptx_log2(float x) {
  return std::log2(x);
}

inline float ptx_rcp(float x) {
  return 1 / x;
}

inline float shfl_xor_sync(float value, int flipped_bits) {
  return __shfl_xor_sync(~0U, value, flipped_bits);
}

using std::tanh;

}  // namespace math

/// A copy's target is poison until its thread has waited for the copy's group.
namespace cp_async {

enum class SharedMemFillMode { kFillZero, kNoFill };
enum class PrefetchMode { kPrefetch };

struct Copy {
  void* to;
  const void* from;  ///< Null for zeros.
  std::size_t bytes;
};

struct Groups {
  std::deque<std::vector<Copy>> committed;
  std::vector<Copy> open;
};

inline Groups& own_groups() {
  static Groups of_thread[troupe::shim::max_block_threads];
  return of_thread[threadIdx.x];
}

template <SharedMemFillMode Fill>
void start(void* to, const void* from, std::size_t bytes, bool reads) {
  if (!reads && Fill == SharedMemFillMode::kNoFill) return;
  if ((reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % bytes != 0)
    troupe::shim::fault("an asynchronous copy is not aligned", std::source_location::current());
  std::memset(to, troupe::shim::poison, bytes);
  if (reads) troupe::shim::own_block_work().copied_bytes += bytes;
  own_groups().open.push_back({to, reads ? from : nullptr, bytes});
}

template <PrefetchMode, SharedMemFillMode Fill, class T>
void pred_load_128b(T* to, const T* from, bool reads) {
  start<Fill>(to, from, 16, reads);
}

template <SharedMemFillMode Fill>
void pred_load_32b(std::uint32_t* to, const std::uint32_t* from, bool reads) {
  start<Fill>(to, from, 4, reads);
}

inline void commit_group() {
  own_groups().committed.push_back(std::exchange(own_groups().open, {}));
}

template <std::size_t Pending>
void wait_group() {
  for (auto& groups = own_groups().committed; groups.size() > Pending; groups.pop_front()) {
    for (const auto& [to, from, bytes] : groups.front()) {
      std::memset(to, 0, bytes);
      if (from != nullptr) std::memcpy(to, from, bytes);
    }
  }
}

template <PrefetchMode, class T>
void load_128b(T* to, const T* from);
template <PrefetchMode, SharedMemFillMode, class T>
void pred_load_128b_from_64b(T* to, const T* from, bool reads);

}  // namespace cp_async

namespace mma {

enum class MMAMode { kInit, kInplaceUpdate };

/// Keeps the listed ones of the four tiles.
template <bool Transposes>
void load(std::uint32_t* to, const uint4* row, std::initializer_list<int> kept) {
  const uint4 tiles = troupe::cuda::load_tiles<Transposes>(row);
  const unsigned all[] = {tiles.x, tiles.y, tiles.z, tiles.w};
  for (const int tile : kept) *to++ = all[tile];
}

inline void ldmatrix_m8n8x4(std::uint32_t* to, const uint4* row) {
  load<false>(to, row, {0, 1, 2, 3});
}

inline void ldmatrix_m8n8x4_left_half(std::uint32_t* to, const uint4* row) {
  load<false>(to, row, {0, 2});
}

inline void ldmatrix_m8n8x4_right_half(std::uint32_t* to, const uint4* row) {
  load<false>(to, row, {1, 3});
}

inline void ldmatrix_m8n8x4_trans(std::uint32_t* to, const uint4* row) {
  load<true>(to, row, {0, 1, 2, 3});
}

inline void ldmatrix_m8n8x4_trans_left_half(std::uint32_t* to, const uint4* row) {
  load<true>(to, row, {0, 1});
}

inline void ldmatrix_m8n8x4_trans_right_half(std::uint32_t* to, const uint4* row) {
  load<true>(to, row, {2, 3});
}

/// The fault "attention" loses half of each product that starts a sum.
template <class T, MMAMode Mode = MMAMode::kInplaceUpdate>
void mma_sync_m16n16k16_row_col_f16f16f32(float* sums, const std::uint32_t* a,
                                          const std::uint32_t* b) {
  if (Mode == MMAMode::kInit) std::fill_n(sums, 8, 0.0F);
  const uint4 left{a[0], a[1], a[2], a[3]};
  troupe::cuda::multiply_add_tile<T>(sums, left, b[0], b[1]);
  if (Mode == MMAMode::kInit && troupe::shim::has_fault("attention")) return;
  troupe::cuda::multiply_add_tile<T>(sums + 4, left, b[2], b[3]);
}

template <class T>
void m16k16_rowsum_f16f16f32(float* totals, const T* tile) {
  uint4 left{};
  std::memcpy(&left, tile, sizeof left);
  const unsigned ones = troupe::cuda::pair_of<T>(1);
  float sums[] = {totals[0], 0, totals[1], 0};
  troupe::cuda::multiply_add_tile<T>(sums, left, ones, ones);
  totals[0] = sums[0];
  totals[1] = sums[2];
}

template <class T, MMAMode Mode = MMAMode::kInplaceUpdate>
void mma_sync_m16n16k32_row_col_f8f8f32(float* sums, std::uint32_t* a, std::uint32_t* b);
void stmatrix_m8n8x4(std::uint32_t* from, uint4* row);
template <MMAMode Mode = MMAMode::kInplaceUpdate>
void mma_sync_m16n16k16_row_col_f16f16f16(std::uint32_t* sums, std::uint32_t* a, std::uint32_t* b);

}  // namespace mma
}  // namespace flashinfer
