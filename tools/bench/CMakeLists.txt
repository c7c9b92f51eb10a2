find_package(CURL 7.85 REQUIRED)

troupe_library(bench)
target_link_libraries(troupe_bench PUBLIC troupe_cpu troupe_model
                                   PRIVATE troupe_api CURL::libcurl spdlog::spdlog)
