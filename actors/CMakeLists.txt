# CAF 0.17 ships no CMake package.
find_path(CAF_INCLUDE_DIR caf/all.hpp REQUIRED)
find_library(CAF_CORE_LIBRARY caf_core REQUIRED)
add_library(CAF::core UNKNOWN IMPORTED GLOBAL)
set_target_properties(CAF::core PROPERTIES IMPORTED_LOCATION ${CAF_CORE_LIBRARY}
                                           INTERFACE_INCLUDE_DIRECTORIES ${CAF_INCLUDE_DIR})

# ZeroMQ is loaded when it is needed, so only its header is.
find_path(ZMQ_INCLUDE_DIR zmq.h REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

troupe_library(actors)
target_include_directories(troupe_actors PRIVATE ${ZMQ_INCLUDE_DIR})
target_link_libraries(
  troupe_actors
  PUBLIC troupe_core troupe_metrics troupe_text
  PRIVATE troupe_cpu troupe_gpu troupe_model CAF::core nlohmann_json::nlohmann_json spdlog::spdlog
          Threads::Threads ${CMAKE_DL_LIBS})
