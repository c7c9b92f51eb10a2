option(TROUPE_CUDA "Build the CUDA back end if the CUDA Toolkit is found" ON)
option(TROUPE_CUDA_STRICT "Fail the build if a kernel spills registers or uses local memory" OFF)

add_library(troupe_gpu STATIC cuda_backend.cpp runtime/nvidia_packages.cpp)
troupe_bundle(troupe_gpu WHOLE)
target_link_libraries(troupe_gpu PUBLIC troupe_core PRIVATE ${CMAKE_DL_LIBS})

# The back end's sources. The tests compile them for the host too, with stand-ins for libraries.
troupe_sources(TROUPE_CUDA_SOURCES *.cpp *.cu)
list(FILTER TROUPE_CUDA_SOURCES EXCLUDE REGEX
     "/(cuda_backend|nccl_library|nvidia_packages|flashinfer|no_flashinfer)\\.(cpp|cu)$")
set(TROUPE_CUDA_SOURCES ${TROUPE_CUDA_SOURCES} PARENT_SCOPE)

if(NOT TROUPE_CUDA)
  return()
endif()
# CMake 3.25.1, which Debian 12 has, stops if the toolkit lacks this library, as CUDA 13 does.
if(NOT TARGET CUDA::nvToolsExt)
  add_library(CUDA::nvToolsExt INTERFACE IMPORTED)
endif()
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "No CUDA Toolkit 12 or later: the CUDA back end will not be built")
  return()
endif()
find_path(TROUPE_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT TROUPE_NCCL_INCLUDE_DIR)
  message(WARNING "nccl.h was not found, so the CUDA back end will not be built")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
# 90 brings PTX too, for any later GPU. That of 120 would leave out those of 11.0.
if(NOT CMAKE_CUDA_ARCHITECTURES AND CUDAToolkit_VERSION VERSION_LESS 12.8)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
elseif(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90 100-real 120-real)
endif()
if(NOT CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()
enable_language(CUDA)
# Machine code shrinks to a quarter. CUDA unpacks it as it loads.
string(APPEND CMAKE_CUDA_FLAGS " -Xfatbin=-compress-all")
# CMake learnt that nvcc has C++20 only in 3.25.2.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

# The last five are compiled again, as position-independent code.
add_library(troupe_cuda MODULE ${TROUPE_CUDA_SOURCES} runtime/nccl_library.cpp
                               runtime/nvidia_packages.cpp
                               ../core/support/check.cpp ../model/device/codec.cpp
                               ../model/device/convert.cpp ../model/device/int4.cpp)
troupe_bundle(troupe_cuda WHOLE)
target_include_directories(troupe_cuda SYSTEM PRIVATE ${TROUPE_NCCL_INCLUDE_DIR})
target_link_libraries(troupe_cuda PRIVATE CUDA::cublasLt fmt::fmt ${CMAKE_DL_LIBS})
target_link_options(troupe_cuda PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The project's options are g++'s. A spill only costs speed, so it does not stop a user's build.
get_target_property(host_options troupe_cuda COMPILE_OPTIONS)
set(kernel_options -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
if(TROUPE_CUDA_STRICT)
  string(APPEND kernel_options ,--warning-as-error)
endif()
set_target_properties(
  troupe_cuda
  PROPERTIES COMPILE_OPTIONS ""
             CUDA_STANDARD 20
             CUDA_RUNTIME_LIBRARY Static
             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(troupe_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${host_options}>"
                                           "$<$<COMPILE_LANGUAGE:CUDA>:${kernel_options}>")

include(attention/flashinfer.cmake)
troupe_find_flashinfer(TROUPE_FLASHINFER_FOLDER)
set(TROUPE_FLASHINFER_FOLDER ${TROUPE_FLASHINFER_FOLDER} PARENT_SCOPE)
if(NOT TROUPE_FLASHINFER_FOLDER)
  target_sources(troupe_cuda PRIVATE attention/no_flashinfer.cpp)
  return()
endif()

# Its own CCCL must come before the toolkit's. Its widest tiles spill a few registers by design.
set(headers ${TROUPE_FLASHINFER_FOLDER}/flashinfer/data)
add_library(troupe_flashinfer OBJECT attention/flashinfer.cu)
target_include_directories(troupe_flashinfer BEFORE PRIVATE ${headers}/cccl/libcudacxx/include
                                                            ${headers}/cccl/cub ${headers}/cccl/thrust)
target_include_directories(troupe_flashinfer SYSTEM PRIVATE ${headers}/include)
set_target_properties(troupe_flashinfer PROPERTIES COMPILE_OPTIONS --expt-relaxed-constexpr
                                                   CUDA_STANDARD 20 POSITION_INDEPENDENT_CODE ON)
target_link_libraries(troupe_cuda PRIVATE troupe_flashinfer)
