pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET GLOBAL libxxhash)

add_library(
  troupe_core STATIC
  admission_forecast.cpp
  block_pool.cpp
  check.cpp
  json.cpp
  json_file.cpp
  kv_peak.cpp
  length_predictor.cpp
  percent_decode.cpp
  queue_policy.cpp
  replica_router.cpp
  request.cpp
  scheduler.cpp
  sequence.cpp
  stagger.cpp
  step_builder.cpp
  utf8.cpp
  validation.cpp
  version.cpp)
target_link_libraries(troupe_core PUBLIC Boost::json fmt::fmt
                                  PRIVATE PkgConfig::utf8proc PkgConfig::xxhash)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS
                                                   TROUPE_VERSION="${PROJECT_VERSION}")
