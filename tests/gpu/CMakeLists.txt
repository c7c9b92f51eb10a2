find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS context)

# The tests of the Device contract, which run on emulated and on real GPUs.
troupe_sources(kernel_tests kernels/*_test.cpp)
list(FILTER kernel_tests EXCLUDE REGEX "/barrier_test\\.cpp$") # It needs the emulator.
add_library(troupe_gpu_tests OBJECT bench.cpp families.cpp ${kernel_tests})
troupe_bundle(troupe_gpu_tests WHOLE)
target_link_libraries(troupe_gpu_tests PUBLIC troupe_test_main troupe_cpu troupe_model)
target_compile_options(troupe_gpu_tests PRIVATE -O0)
set(tests_with_fixtures model_test.cpp self_check_test.cpp)

# It travels to other machines, so it looks for the fixtures in its working folder.
add_executable(gpu_hardware_test real_gpus.cpp ${tests_with_fixtures})
troupe_bundle(gpu_hardware_test WHOLE)
target_compile_definitions(gpu_hardware_test PRIVATE TROUPE_FIXTURES="fixtures")
target_compile_options(gpu_hardware_test PRIVATE -O0)
target_link_libraries(gpu_hardware_test PRIVATE troupe_gpu_tests troupe_gpu)

troupe_sources(benchmark benchmark/*.cpp)
add_executable(gpu_benchmark ${benchmark})
troupe_bundle(gpu_benchmark WHOLE)
target_compile_options(gpu_benchmark PRIVATE -O1)
target_link_libraries(gpu_benchmark PRIVATE troupe_gpu troupe_model)

# Ahead of the project's root, since one of these headers stands in for one of the back end's.
include_directories(BEFORE shim/include)

troupe_sources(shim shim/*.cpp)
add_library(troupe_cuda_shim STATIC ${shim})
troupe_bundle(troupe_cuda_shim)
target_link_libraries(troupe_cuda_shim PRIVATE troupe_model Boost::context fmt::fmt ${CMAKE_DL_LIBS})
target_compile_options(troupe_cuda_shim PRIVATE -O2 -fPIC -fno-semantic-interposition
                                                -ftls-model=initial-exec)

# A shared library has a thread-local segment to itself, which the shim uses as shared memory. What
# it calls comes from the program. A misaligned access traps, as it does on a GPU.
add_library(troupe_cuda_on_host SHARED ${TROUPE_CUDA_SOURCES} peek_kernel.cpp)
troupe_bundle(troupe_cuda_on_host WHOLE)
# Outside the bundle, so that a library that is linked earlier can take its place.
target_sources(troupe_cuda_on_host PRIVATE attention/wrong_flashinfer.cpp)
set(kernels ${TROUPE_CUDA_SOURCES})
list(FILTER kernels INCLUDE REGEX "\\.cu$")
set_source_files_properties(
  ${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
                        "-fsanitize=alignment;-fsanitize-undefined-trap-on-error")
target_compile_options(
  troupe_cuda_on_host PRIVATE -O2 -fno-semantic-interposition -ftls-model=initial-exec
                              -Wno-unknown-pragmas)
target_link_libraries(troupe_cuda_on_host PRIVATE fmt::fmt INTERFACE troupe_cuda_shim troupe_model)

# Preloaded with the library above, this gives any program emulated GPUs. It has a folder to itself
# so that nothing takes it for the real driver.
add_library(troupe_emulated_driver SHARED emulated_driver.cpp $<TARGET_OBJECTS:troupe_cuda_shim>
                                          ../../core/support/check.cpp ../../model/device/codec.cpp
                                          ../../model/device/convert.cpp ../../model/device/int4.cpp)
target_link_libraries(troupe_emulated_driver PRIVATE Boost::context fmt::fmt ${CMAKE_DL_LIBS})
set_target_properties(troupe_emulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                                        LIBRARY_OUTPUT_DIRECTORY emulated)

# Never built: it gives clang-tidy a compile command for these files where there is no toolkit.
add_library(troupe_nccl_on_host OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/gpu/runtime/nccl_library.cpp
            ${PROJECT_SOURCE_DIR}/gpu/attention/no_flashinfer.cpp attention/flashinfer_test.cpp)

troupe_test(
  gpu
  SOURCES fallback_test.cpp planner_test.cpp work_test.cpp
          barrier_test.cpp emulated_gpus.cpp fast_paths_test.cpp lifecycle_test.cpp
          overlap_test.cpp quantized_test.cpp shim_test.cpp ${tests_with_fixtures}
  LIBRARIES troupe_gpu_tests troupe_cuda_on_host)

if(TROUPE_FLASHINFER_FOLDER)
  add_subdirectory(attention)
endif()
