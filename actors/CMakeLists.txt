# CAF 0.17 ships no CMake package.
find_path(CAF_INCLUDE_DIR caf/all.hpp REQUIRED)
find_library(CAF_CORE_LIBRARY caf_core REQUIRED)
add_library(CAF::core UNKNOWN IMPORTED GLOBAL)
set_target_properties(CAF::core PROPERTIES IMPORTED_LOCATION ${CAF_CORE_LIBRARY}
                                           INTERFACE_INCLUDE_DIRECTORIES ${CAF_INCLUDE_DIR})

troupe_library(actors)
target_link_libraries(
  troupe_actors
  PUBLIC troupe_core troupe_metrics troupe_text
  PRIVATE troupe_cpu troupe_gpu troupe_model CAF::core spdlog::spdlog Threads::Threads)
