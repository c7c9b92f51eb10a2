# A library, so that it is optimised.
add_library(troupe_simulation STATIC simulation.cpp)
target_link_libraries(troupe_simulation PUBLIC troupe_core)

add_executable(admission_benchmark ../benchmarks/admission.cpp)
target_link_libraries(admission_benchmark PRIVATE troupe_simulation)

troupe_test(
  core
  SOURCES admission_test.cpp block_pool_test.cpp json_test.cpp percent_decode_test.cpp
          replica_router_test.cpp utf8_test.cpp validation_test.cpp
  LIBRARIES troupe_simulation)
