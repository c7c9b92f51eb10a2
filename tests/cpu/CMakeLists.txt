find_package(hwy REQUIRED)

troupe_test(cpu LIBRARIES troupe_cpu hwy::hwy spdlog::spdlog)

add_executable(int8_quality ../benchmarks/int8_quality.cpp)
target_link_libraries(int8_quality PRIVATE troupe_cpu troupe_model troupe_text)

add_executable(coded_products ../benchmarks/coded_products.cpp)
target_link_libraries(coded_products PRIVATE troupe_cpu)

add_executable(attention_speed ../benchmarks/attention_speed.cpp)
target_link_libraries(attention_speed PRIVATE troupe_cpu)
