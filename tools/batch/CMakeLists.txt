find_package(OpenSSL REQUIRED COMPONENTS Crypto)

troupe_library(batch)
target_link_libraries(troupe_batch PUBLIC troupe_api troupe_report
                                   PRIVATE OpenSSL::Crypto spdlog::spdlog)
