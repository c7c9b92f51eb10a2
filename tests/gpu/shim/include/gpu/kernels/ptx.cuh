// Stands in for the back end's header of this name, by the rules of the PTX manual.
#pragma once

#include <source_location>
#include <type_traits>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "tests/gpu/shim/instructions.hpp"

namespace troupe::cuda {

template <class T>
inline constexpr DType shim_type = std::is_same_v<T, __half> ? DType::f16 : DType::bf16;

template <class T>
void multiply_add_tile(float* sums, uint4 a, unsigned b0, unsigned b1,
                       std::source_location site = std::source_location::current()) {
  shim::multiply_add_tile(shim_type<T>, sums, {a.x, a.y, a.z, a.w}, {b0, b1}, site);
}

template <bool Transposes>
uint4 load_tiles(const void* row, std::source_location site = std::source_location::current()) {
  const auto [x, y, z, w] = shim::load_tiles(row, Transposes, site);
  return {x, y, z, w};
}

inline float quick_exp2(float x) {
  return x < -126 ? 0 : std::exp2(x);
}

inline uint4 load_once(const void* address) {
  return *static_cast<const uint4*>(address);
}

inline void start_copy(void* to, const void* from, bool reads,
                       std::source_location site = std::source_location::current()) {
  shim::start_copy(to, reads ? from : nullptr, site);
}

inline void finish_copies() {
  shim::finish_copies();
}

inline unsigned and_or(unsigned a, unsigned mask, unsigned more) {
  return (a & mask) | more;
}

template <class T>
unsigned pair_of(float value) {
  return shim::pack_pair(shim_type<T>, {value, value});
}

template <class T>
unsigned multiply_add_pairs(unsigned a, unsigned b, unsigned c) {
  return shim::multiply_add_pairs(shim_type<T>, a, b, c);
}

template <class T>
unsigned multiply_pairs(unsigned a, unsigned b) {
  constexpr unsigned minus_zeros = 0x80008000;
  return multiply_add_pairs<T>(a, b, minus_zeros);
}

inline unsigned round_to_e4m3(float first, float second) {
  return shim::nearest_e4m3(first) | shim::nearest_e4m3(second) << 8;
}

}  // namespace troupe::cuda
