pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET GLOBAL libxxhash)

add_library(
  troupe_core STATIC
  admission_forecast.cpp
  block_pool.cpp
  check.cpp
  json.cpp
  kv_peak.cpp
  length_predictor.cpp
  queue_policy.cpp
  replica_router.cpp
  request.cpp
  scheduler.cpp
  sequence.cpp
  stagger.cpp
  step_builder.cpp
  validation.cpp)
target_link_libraries(troupe_core PUBLIC Boost::json fmt::fmt PRIVATE PkgConfig::xxhash)
