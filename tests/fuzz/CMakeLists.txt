add_library(troupe_fuzz_targets STATIC targets.cpp)
target_compile_definitions(troupe_fuzz_targets
                           PUBLIC TROUPE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_link_libraries(troupe_fuzz_targets PRIVATE troupe_text PkgConfig::pcre2)

add_executable(fuzzer EXCLUDE_FROM_ALL libfuzzer.cpp)
target_link_libraries(fuzzer PRIVATE troupe_fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

if(TROUPE_SANITIZERS MATCHES fuzzer)
  # Coverage is to guide and count the product's code alone.
  set_source_files_properties(libfuzzer.cpp targets.cpp PROPERTIES COMPILE_OPTIONS
                                                                   -fno-sanitize=fuzzer-no-link)
else()
  target_compile_options(troupe_fuzz_targets PRIVATE -O0)
endif()

if(TROUPE_SANITIZERS)
  # The parsers of api/ and model/, without the server and the engine that those libraries bring.
  set(top ${PROJECT_SOURCE_DIR})
  file(GLOB parsers CONFIGURE_DEPENDS ${top}/api/chat/*.cpp ${top}/api/*_parsing.cpp)
  target_sources(
    troupe_fuzz_targets
    PRIVATE ${parsers} ${top}/api/field.cpp ${top}/api/random_id.cpp ${top}/model/file.cpp
            ${top}/model/json_fields.cpp ${top}/model/safetensors_header.cpp)
else()
  target_link_libraries(troupe_fuzz_targets PRIVATE troupe_api troupe_model)
endif()

troupe_test(properties SOURCES properties_test.cpp LIBRARIES troupe_fuzz_targets)
