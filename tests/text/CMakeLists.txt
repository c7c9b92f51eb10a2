troupe_test(
  text
  SOURCES stop_matcher_test.cpp stream_decoder_test.cpp tokenizer_file_test.cpp tokenizer_test.cpp
  LIBRARIES troupe_text Threads::Threads)

add_subdirectory(grammar)
add_subdirectory(jinja)
