find_package(ZLIB REQUIRED)

troupe_library(report)
target_link_libraries(troupe_report PRIVATE troupe_metrics troupe_model ZLIB::ZLIB)
