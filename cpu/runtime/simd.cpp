#include "cpu/runtime/simd.hpp"

#include <sys/auxv.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/runtime/simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd_inl.hpp"

namespace troupe::cpu::HWY_NAMESPACE {

std::string_view target_name() {
  if (HWY_TARGET == HWY_AVX3) return "AVX-512";
  if (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128) return "portable";
  return hwy::TargetName(HWY_TARGET);
}

int target_lanes() {
  return lanes;
}

}  // namespace troupe::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(target_name);
HWY_EXPORT(target_lanes);

std::string_view instruction_set() {
  return HWY_DYNAMIC_DISPATCH(target_name)();
}

DotProducts dot_products() {
#if HWY_ARCH_X86
  if (instruction_set() == "AVX-512") {
    return {.bytes = __builtin_cpu_supports("avx512vnni") != 0,
            .bf16 = __builtin_cpu_supports("avx512bf16") != 0};
  }
#endif
  return {};
}

bool has_neon_dot_products() {
#if HWY_ARCH_ARM_A64
  return instruction_set() == "NEON" && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

int vector_lanes() {
  return HWY_DYNAMIC_DISPATCH(target_lanes)();
}

}  // namespace troupe::cpu
#endif
