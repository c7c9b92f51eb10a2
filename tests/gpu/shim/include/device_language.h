// CUDA's keywords and built-in functions, as far as the kernels use them, in host C++.
#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <source_location>
#include <type_traits>

#include "tests/gpu/shim/simt.hpp"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)

// Thread-local variables lie together, where they can be poisoned before each block. Static ones
// cannot be found, but AddressSanitizer guards their ends.
#ifdef __SANITIZE_ADDRESS__
#define __shared__ static
#else
#define __shared__ static thread_local
#endif

using dim3 = troupe::shim::Extent;

static constexpr const dim3& threadIdx = troupe::shim::coordinates.thread;
static constexpr const dim3& blockIdx = troupe::shim::coordinates.block;

struct alignas(8) float2 {
  float x, y;
};

struct alignas(16) float4 {
  float x, y, z, w;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

namespace troupe::shim {

using Site = std::source_location;

/// The value that lane `source` gives.
template <class T>
T shuffle(unsigned mask, T value, int source, Site site) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  if (mask != ~0U) fault("only whole warps can shuffle here", site);
  if (source < 0 || source >= warp_size) fault("a shuffle names no lane", site);
  Exchange& exchange = next_exchange();
  std::memcpy(&exchange.words[lane()], &value, sizeof value);
  meet_warp(site);
  std::memcpy(&value, &exchange.words[source], sizeof value);
  return value;
}

}  // namespace troupe::shim

inline void __syncthreads(std::source_location site = std::source_location::current()) {
  troupe::shim::meet_block(site);
}

inline void __syncwarp(std::source_location site = std::source_location::current()) {
  troupe::shim::meet_warp(site);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped_bits,
                  std::source_location site = std::source_location::current()) {
  return troupe::shim::shuffle(mask, value, troupe::shim::lane() ^ flipped_bits, site);
}

/// Fibers change only at barriers, so a plain addition is atomic.
template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  static_assert(sizeof(T) == 4, "on shared memory, a wider one is a loop of compare-and-swap");
  const T before = *address;
  *address = before + value;
  return before;
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

/// Each nibble of `selector` names one of the eight bytes, `a`'s first.
inline unsigned __byte_perm(unsigned a, unsigned b, unsigned selector) {
  const std::uint64_t bytes = std::uint64_t{b} << 32 | a;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  return result;
}

inline unsigned __float_as_uint(float value) {
  return std::bit_cast<unsigned>(value);
}

inline float __uint_as_float(unsigned bits) {
  return std::bit_cast<float>(bits);
}

// Templates, so that mixed types fail to compile where CUDA would pick another overload.
template <class T>
constexpr T min(T a, T b) {
  static_assert(std::is_integral_v<T>);
  return b < a ? b : a;
}

template <class T>
constexpr T max(T a, T b) {
  static_assert(std::is_integral_v<T>);
  return a < b ? b : a;
}
