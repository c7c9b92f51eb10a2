// CUDA's float16 type on the host.
#pragma once

#include <cstdint>

#include "model/device/convert.hpp"

struct __half {
  std::uint16_t shim_bits;
};

inline __half __ushort_as_half(unsigned short bits) {
  return {bits};
}

inline float __half2float(__half value) {
  return troupe::from_f16(value.shim_bits);
}

inline __half __float2half(float value) {
  __half rounded{};
  troupe::narrow({&value, 1}, troupe::DType::f16, reinterpret_cast<std::byte*>(&rounded));
  return rounded;
}
