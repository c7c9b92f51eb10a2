find_package(hwy REQUIRED)

troupe_library(cpu)
target_link_libraries(troupe_cpu PUBLIC troupe_core Threads::Threads
                      PRIVATE troupe_model hwy::hwy spdlog::spdlog)

# Highway reads a kernel's file again for each instruction set, so such a file is compiled alone.
get_target_property(sources troupe_cpu SOURCES)
foreach(source IN LISTS sources)
  file(STRINGS ${source} is_kernel REGEX "^#define HWY_TARGET_INCLUDE")
  if(is_kernel)
    set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endforeach()

# That leaves AVX-512, AVX2, NEON and the portable path. The SSE targets lack FMA, and the register
# tiles need a vector length that is known when compiling, which SVE's is not.
target_compile_definitions(
  troupe_cpu
  PRIVATE
    "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
