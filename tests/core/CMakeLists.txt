# A library, so that it is optimised.
add_library(troupe_simulation STATIC admission/simulation.cpp)
target_link_libraries(troupe_simulation PUBLIC troupe_core)

add_executable(admission_benchmark ../benchmarks/admission.cpp)
target_link_libraries(admission_benchmark PRIVATE troupe_simulation)

troupe_test(core LIBRARIES troupe_simulation)
