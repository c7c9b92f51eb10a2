# A library, so that it is optimised.
add_library(
  troupe_rig STATIC
  identities.cpp rig.cpp simulator/oracle.cpp simulator/simulator.cpp simulator/workload.cpp)
target_link_libraries(
  troupe_rig
  PUBLIC troupe_actors troupe_model
  PRIVATE CAF::core spdlog::spdlog)

add_executable(simulate simulator/main.cpp)
target_link_libraries(simulate PRIVATE troupe_rig)

troupe_test(
  actors
  SOURCES admission_test.cpp ending_test.cpp engine_test.cpp grammar_test.cpp parallel_test.cpp
          preemption_test.cpp queue_test.cpp sampling_test.cpp simulator_test.cpp supervision_test.cpp
  LIBRARIES troupe_rig)
if(TROUPE_SANITIZERS MATCHES thread)
  target_link_libraries(actors_test PRIVATE troupe_caf_ordering)
endif()
