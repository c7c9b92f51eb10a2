troupe_test(
  text
  SOURCES prompt_encoder_test.cpp stop_matcher_test.cpp stream_decoder_test.cpp
          tokenizer_config_test.cpp tokenizer_files_test.cpp tokenizer_json_test.cpp
          tokenizer_test.cpp
  LIBRARIES troupe_text Threads::Threads)

add_subdirectory(grammar)
add_subdirectory(jinja)
