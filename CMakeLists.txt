cmake_minimum_required(VERSION 3.25)
project(troupe VERSION 0.1.0 LANGUAGES CXX)

option(TROUPE_BUILD_TESTS "Build the tests and benchmarks" ON)
option(TROUPE_BUNDLES "Compile the sources of each sub-folder as one file" ON)
set(TROUPE_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Without -ffp-contract=off the compiler could fuse a multiply and an add in one copy of a loop and
# not in another, and a row's result would depend on the batch around it.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
# A bundle compiles faster if g++ collects its garbage less often. In KiB.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=524288>)
include_directories(${PROJECT_SOURCE_DIR})
if(TROUPE_SANITIZERS)
  add_compile_options(-fsanitize=${TROUPE_SANITIZERS} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${TROUPE_SANITIZERS})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS json)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)

include(tools/cmake/bundles.cmake)

# One target per folder. A folder includes only from the layers before it.
set(TROUPE_FOLDERS core text model metrics cpu gpu actors api tools)
foreach(folder IN LISTS TROUPE_FOLDERS)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(tools/packaging)
if(TROUPE_SANITIZERS) # Unoptimised, the kernels would keep every vector in checked memory.
  target_compile_options(troupe_cpu PRIVATE -O1)
endif()

if(TROUPE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
