#include "text/tokenizer_files.hpp"

#include "tests/support/catch.hpp"
#include "tests/text/tokenizer_reference.hpp"

namespace troupe::test {
namespace {

Files files_of(const std::string& name) {
  Files files;
  for (const std::string file : {"vocab.json", "merges.txt"}) {
    files[file] = read_file(fixture("tokenizers/" + file));
  }
  const boost::json::value others = load_json(name + ".files");
  for (const auto& file : others.as_object()) files[file.key()] = to_json_text(file.value());
  return files;
}

Tokenizer tokenizer_of(const Files& files) {
  return read_tokenizer("here", reader_of(files));
}

TEST_CASE("vocab.json and merges.txt give the tokenizer that transformers makes of them") {
  const std::string name = GENERATE("opt", "qwen2_listed", "gpt2_extended");
  check_against_reference(tokenizer_of(files_of(name)), name);
}

TEST_CASE("merges.txt may have the line endings of Windows") {
  Files files = files_of("opt");
  std::string saved;
  for (const char byte : files["merges.txt"] + "\n") {
    if (byte == '\n') saved += '\r';
    saved += byte;
  }
  files["merges.txt"] = saved;
  check_against_reference(tokenizer_of(files), "opt");
}

TEST_CASE("a fault in the files that stand in for tokenizer.json is named") {
  const auto row = GENERATE(table<std::string, std::string, std::string>({
      {"merges.txt", "#version: 0.2\na b c", R"(merges.txt: line 2 is "a b c")"},
      {"merges.txt", "", "merges.txt: the file has no merges"},
      {"merges.txt", "a \xFF", "not valid UTF-8 at byte 2"},
      {"merges.txt", "q q", "vocab.json and merges.txt do not make a valid"},
      {"vocab.json", "{", "vocab.json is not valid JSON"},
      {"added_tokens.json", R"({"x": "1"})", R"(added_tokens.json: "x" has no id)"},
      {"config.json", R"({"model_type": "llama"})", "tokenizer_class is missing"},
      {"tokenizer_config.json", R"({"tokenizer_class": "Novel"})", R"(tokenizer_class is "Novel")"},
      {"tokenizer_config.json", R"({"add_bos_token": 1})", "add_bos_token must be true or false"},
      {"tokenizer_config.json", R"({"pad_token": 1})", "a token in pad_token must be"},
      {"tokenizer_config.json", R"({"added_tokens_decoder": {"x": "y"}})", "in place of an id"},
  }));
  Files files = files_of("opt");
  files[std::get<0>(row)] = std::get<1>(row);
  CHECK_THROWS_WITH(tokenizer_of(files), contains(std::get<2>(row)));
  files.erase("vocab.json");
  CHECK_THROWS_WITH(tokenizer_of(files), contains("here has no tokenizer.json, nor both"));
}

TEST_CASE("a token that only this model has a name for is special too") {
  Files files = files_of("opt");
  const TokenId next = tokenizer_of(files).size();
  boost::json::value config = parse_json(files.at("tokenizer_config.json"));
  config.as_object()["image_token"] = "<image>";
  files["tokenizer_config.json"] = to_json_text(config);
  CHECK(tokenizer_of(files).encode("<image>", bare) == Tokens{next});
  CHECK(tokenizer_of(files).is_special(next));
}

}  // namespace
}  // namespace troupe::test
