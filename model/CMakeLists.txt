find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

troupe_library(model)
target_link_libraries(
  troupe_model
  PUBLIC troupe_core
  PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::pcre2 PkgConfig::xxhash spdlog::spdlog)
