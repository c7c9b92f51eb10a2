find_package(CLI11 REQUIRED)
pkg_check_modules(yaml_cpp REQUIRED IMPORTED_TARGET yaml-cpp)

add_subdirectory(batch)
add_subdirectory(bench)
add_subdirectory(report)

troupe_sources(sources cli/*.cpp)
add_executable(troupe ${sources})
troupe_bundle(troupe)
target_link_libraries(troupe PRIVATE troupe_api troupe_batch troupe_bench troupe_report
                                     CLI11::CLI11 PkgConfig::yaml_cpp spdlog::spdlog)

if(TROUPE_BUILD_TESTS)
  add_executable(embed_example packaging/embed_example/embed_example.cpp)
  target_link_libraries(embed_example PRIVATE troupe_actors)
endif()
