find_package(OpenSSL REQUIRED COMPONENTS Crypto)

troupe_test(model EXCEPT "runner/allocation_test.cpp|gguf/[^/]+|hub/[^/]+|pooling/[^/]+|quantized/[^/]+" LIBRARIES troupe_model troupe_cpu Threads::Threads)
troupe_test(model_allocation SOURCES allocation_test.cpp LIBRARIES troupe_model troupe_cpu)
troupe_test(model_gguf SOURCES gguf/*_test.cpp LIBRARIES troupe_model)
troupe_test(model_hub SOURCES hub/*_test.cpp
            LIBRARIES troupe_model OpenSSL::Crypto spdlog::spdlog Threads::Threads)
troupe_test(model_pooling SOURCES pooling/*_test.cpp
            LIBRARIES troupe_model troupe_cpu Threads::Threads)
troupe_test(model_quantized SOURCES quantized/*_test.cpp
            LIBRARIES troupe_model troupe_cpu Threads::Threads)
