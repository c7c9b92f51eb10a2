# A library, so that it is optimised.
add_library(
  troupe_rig STATIC
  identities.cpp rig.cpp scripted_device.cpp simulator/kv_subscriber.cpp simulator/oracle.cpp
  simulator/simulator.cpp simulator/workload.cpp)
troupe_bundle(troupe_rig WHOLE)
target_link_libraries(
  troupe_rig
  PUBLIC troupe_actors troupe_model
  PRIVATE CAF::core spdlog::spdlog)

add_executable(simulate simulator/main.cpp)
target_link_libraries(simulate PRIVATE troupe_rig)

troupe_test(actors LIBRARIES troupe_rig)
if(TROUPE_SANITIZERS MATCHES thread)
  target_link_libraries(actors_test PRIVATE troupe_caf_ordering)
endif()
