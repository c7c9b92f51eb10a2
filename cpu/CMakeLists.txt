find_package(hwy REQUIRED)

add_library(
  troupe_cpu STATIC
  attention.cpp
  attention_plan.cpp
  attention_tile.cpp
  ceilings.cpp
  core_spreader.cpp
  cpu_device.cpp
  hadamard.cpp
  host_limits.cpp
  input_gains.cpp
  kv_cache.cpp
  kv_store.cpp
  linear.cpp
  memory.cpp
  memory_budget.cpp
  norm.cpp
  packed_matrix.cpp
  quantize.cpp
  rank_group.cpp
  rope.cpp
  sampler.cpp
  simd.cpp
  thread_pool.cpp)
target_link_libraries(troupe_cpu PUBLIC troupe_core Threads::Threads PRIVATE hwy::hwy spdlog::spdlog)

# That leaves AVX-512, AVX2, NEON and the portable path. The SSE targets lack FMA, and the register
# tiles need a vector length that is known when compiling, which SVE's is not.
target_compile_definitions(
  troupe_cpu
  PRIVATE
    "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
