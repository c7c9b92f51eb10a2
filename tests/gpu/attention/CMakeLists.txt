# FlashInfer's own source, on the emulator. tools/check-cuda-build builds and runs this.

set(on_host ${CMAKE_CURRENT_BINARY_DIR}/include)
set(library ${TROUPE_FLASHINFER_FOLDER}/flashinfer/data/include/flashinfer)
add_custom_command(
  OUTPUT ${on_host}/flashinfer/attention/prefill.cuh
  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/flashinfer_on_host.py ${library} ${on_host}/flashinfer
  DEPENDS flashinfer_on_host.py ${library}/attention/prefill.cuh)

# The library reads registers as more than one type.
set(kernels ${PROJECT_SOURCE_DIR}/gpu/attention/flashinfer.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
add_library(troupe_flashinfer_on_host SHARED EXCLUDE_FROM_ALL
            ${kernels} ${on_host}/flashinfer/attention/prefill.cuh)
target_include_directories(troupe_flashinfer_on_host SYSTEM PRIVATE ${on_host})
target_compile_options(troupe_flashinfer_on_host PRIVATE -O1 -fno-strict-aliasing
                       -fno-semantic-interposition -Wno-unknown-pragmas)

add_executable(flashinfer_test EXCLUDE_FROM_ALL fallback_test.cpp flashinfer_test.cpp work_test.cpp
                                                ../emulated_gpus.cpp)
troupe_bundle(flashinfer_test WHOLE)
target_compile_options(flashinfer_test PRIVATE -O0)
target_link_options(flashinfer_test PRIVATE LINKER:--no-as-needed)
target_link_libraries(flashinfer_test PRIVATE troupe_gpu_tests troupe_flashinfer_on_host
                                              troupe_cuda_on_host)
