find_package(hwy REQUIRED)

troupe_test(
  cpu
  SOURCES attention_test.cpp core_spreader_test.cpp device_test.cpp host_limits_test.cpp
          linear_test.cpp memory_budget_test.cpp norm_test.cpp sampler_test.cpp thread_pool_test.cpp
  LIBRARIES troupe_cpu hwy::hwy spdlog::spdlog)

add_executable(int8_quality ../benchmarks/int8_quality.cpp)
target_link_libraries(int8_quality PRIVATE troupe_cpu troupe_model troupe_text)
