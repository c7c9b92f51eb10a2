pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)

add_library(
  troupe_text STATIC
  chat_template.cpp
  detokenizer.cpp
  prompt_encoder.cpp
  prompt_tail.cpp
  stop_matcher.cpp
  stream_decoder.cpp
  string_automaton.cpp
  tokenizer.cpp
  tokenizer_config.cpp
  tokenizer_files.cpp
  tokenizing/added_tokens.cpp
  tokenizing/bpe.cpp
  tokenizing/byte_spelling.cpp
  tokenizing/decoder.cpp
  tokenizing/merges.cpp
  tokenizing/normalizer.cpp
  tokenizing/pattern.cpp
  tokenizing/post_processor.cpp
  tokenizing/pre_tokenizer.cpp
  tokenizing/settings.cpp
  tokenizing/spec.cpp
  tokenizing/unicode.cpp
  tokenizing/vocabulary.cpp)
target_link_libraries(troupe_text PUBLIC troupe_core PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc)

add_subdirectory(grammar)
add_subdirectory(jinja)
