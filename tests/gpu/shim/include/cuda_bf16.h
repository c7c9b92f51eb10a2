// CUDA's bfloat16 type on the host.
#pragma once

#include <cstdint>

#include "model/device/convert.hpp"

struct __nv_bfloat16 {
  std::uint16_t shim_bits;
};

inline float __bfloat162float(__nv_bfloat16 value) {
  return troupe::from_bf16(value.shim_bits);
}

inline __nv_bfloat16 __float2bfloat16(float value) {
  __nv_bfloat16 rounded{};
  troupe::narrow({&value, 1}, troupe::DType::bf16, reinterpret_cast<std::byte*>(&rounded));
  return rounded;
}
