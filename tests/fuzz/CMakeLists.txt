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
  file(GLOB parsers CONFIGURE_DEPENDS ${top}/api/chat/*.cpp ${top}/api/openai/*_parsing.cpp
       ${top}/api/anthropic/*_parsing.cpp ${top}/api/responses/*_parsing.cpp
       ${top}/api/pooling/*_parsing.cpp ${top}/api/pooling/foreign_ids.cpp
       ${top}/api/pooling/task_prompts.cpp ${top}/model/gguf/*.cpp ${top}/tools/batch/line.cpp)
  add_library(
    troupe_parsers STATIC
    ${parsers} ${top}/api/field.cpp ${top}/api/random_id.cpp ${top}/model/checkpoint/file.cpp
    ${top}/model/checkpoint/json_fields.cpp ${top}/model/checkpoint/safetensors_header.cpp
    ${top}/model/checkpoint/model_folder.cpp ${top}/model/checkpoint/text_file.cpp
    ${top}/model/checkpoint/tensor_conversion.cpp ${top}/model/device/codec.cpp
    ${top}/model/device/convert.cpp ${top}/model/checkpoint/audited_weights.cpp
    ${top}/model/lora/peft_folder.cpp ${top}/model/lora/peft_config.cpp
    ${top}/model/lora/module_pattern.cpp ${top}/model/pooling/classifier.cpp
    ${top}/model/pooling/embedder.cpp ${top}/model/pooling/pooler_flags.cpp
    ${top}/model/checkpoint/sentence_modules.cpp ${top}/api/tokens/request_parsing.cpp
    ${top}/api/tokens/rendering.cpp ${top}/actors/kv_events/config.cpp
    ${top}/actors/setup/overrides.cpp ${top}/model/checkpoint/mapping_guard.cpp)
  troupe_bundle(troupe_parsers)
  target_link_libraries(troupe_parsers PRIVATE troupe_text PkgConfig::pcre2 PkgConfig::xxhash)
  target_link_libraries(troupe_fuzz_targets PRIVATE troupe_parsers)
else()
  target_link_libraries(troupe_fuzz_targets PRIVATE troupe_api troupe_batch troupe_model)
endif()

troupe_test(properties LIBRARIES troupe_fuzz_targets)
