troupe_test(
  actors
  SOURCES admission_test.cpp ending_test.cpp grammar_test.cpp identities.cpp parallel_test.cpp preemption_test.cpp
          queue_test.cpp rig.cpp sampling_test.cpp supervision_test.cpp workload_test.cpp
  LIBRARIES troupe_actors troupe_model CAF::core spdlog::spdlog)
