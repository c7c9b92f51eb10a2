find_package(OpenSSL REQUIRED COMPONENTS Crypto)

troupe_test(
  model
  SOURCES config_test.cpp runner_test.cpp sampler_test.cpp self_check_test.cpp weights_test.cpp
  LIBRARIES troupe_model troupe_cpu Threads::Threads)
troupe_test(model_allocation SOURCES allocation_test.cpp LIBRARIES troupe_model troupe_cpu)
troupe_test(
  model_hub
  SOURCES hub_test.cpp
  LIBRARIES troupe_model OpenSSL::Crypto spdlog::spdlog Threads::Threads)
