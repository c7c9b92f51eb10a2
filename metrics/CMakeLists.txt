find_package(CURL 7.85 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_builder.hpp REQUIRED)

troupe_library(metrics)
target_include_directories(troupe_metrics SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(troupe_metrics PRIVATE ZLIB_CONST)
target_link_libraries(
  troupe_metrics
  PUBLIC troupe_core
  PRIVATE CURL::libcurl spdlog::spdlog Threads::Threads ZLIB::ZLIB)
