#include "text/tokenizer_files.hpp"

#include "tests/support/catch.hpp"
#include "tests/text/tokenizer_reference.hpp"
#include "text/tokenizer_config.hpp"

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

TEST_CASE("tokenizer.json and the files beside it give the tokenizer that AutoTokenizer makes") {
  const boost::json::array cases = load_json("side_files").as_array();
  REQUIRE_FALSE(cases.empty());
  for (const boost::json::value& expected : cases) {
    INFO(expected.at("name").as_string().c_str());
    const std::string base(expected.at("base").as_string());
    Files files{{"tokenizer.json", read_tokenizer_fixture(base)}};
    for (const auto& file : expected.at("files").as_object())
      files[file.key()] = to_json_text(file.value());
    const Tokenizer tokenizer = tokenizer_of(files);
    CHECK(tokenizer.size() == expected.at("size").as_int64());
    const auto named = read_tokenizer_config(reader_of(files)).special_tokens;
    const auto end =
        named.contains("eos_token") ? tokenizer.find(named.at("eos_token")) : std::nullopt;
    CHECK(end.value_or(-1) == (expected.at("end").is_null() ? -1 : expected.at("end").as_int64()));
    for (const boost::json::value& text : expected.at("texts").as_array()) {
      CHECK(tokenizer.encode(text.at("text").as_string()) == to_tokens(text.at("ids")));
      check_decoding(tokenizer, text.as_object(), "");
    }
  }
}

TEST_CASE("a class discards neither the tokens of tokenizer.json nor its rules for cutting words") {
  const char* config = R"({"tokenizer_class": "GPT2Tokenizer", "added_tokens_decoder": {},
      "bos_token": null, "eos_token": null, "unk_token": null})";
  check_against_reference(tokenizer_of({{"tokenizer.json", read_tokenizer_fixture("smollm2")},
                                        {"tokenizer_config.json", config}}),
                          "smollm2");
}

TEST_CASE("a token that is only named is added while the model has a row for it") {
  const Tokenizer plain = load_tokenizer("llama3");
  const Tokenizer tokenizer = tokenizer_of(
      {{"tokenizer.json", read_tokenizer_fixture("llama3")},
       {"tokenizer_config.json", R"({"eos_token": "<end>", "pad_token": "[PAD]"})"},
       {"config.json", R"({"vocab_size": )" + std::to_string(plain.size() + 1) + "}"}});
  CHECK(tokenizer.encode("<end>", bare) == Tokens{plain.size()});
  CHECK(tokenizer.encode("[PAD]") == plain.encode("[PAD]"));
}

// The cases are as AutoTokenizer of transformers 5.27.1 encodes them.
TEST_CASE("fix_mistral_regex changes how an early Mistral's large vocabulary cuts words",
          "[long]") {
  const auto [size, type, version, flag, is_fixed] =
      GENERATE(table<int, std::string, std::string, bool, bool>({
          {100'001, "mistral", "4.48.0", true, true},
          {100'001, "mistral", "5.0.0rc1", true, true},
          {100'001, "mistral", "5.0.0", true, false},
          {100'001, "mistral", "4.48.0", false, false},
          {100'001, "llama", "4.48.0", true, false},
          {100'000, "mistral", "4.48.0", true, false},
      }));
  std::string file = R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "\\p{L}+"}},
      {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]},
      "model": {"merges": ["a B"], "vocab": {"a": 0, "B": 1, "aB": 2)";
  for (int id = 3; id < size; ++id)
    file += ",\"t" + std::to_string(id) + "\":" + std::to_string(id);
  using Object = boost::json::object;
  const Tokenizer tokenizer = tokenizer_of(
      {{"tokenizer.json", file + "}}}"},
       {"tokenizer_config.json", to_json_text(Object{{"fix_mistral_regex", flag}})},
       {"config.json",
        to_json_text(Object{{"model_type", type}, {"transformers_version", version}})}});
  CHECK(tokenizer.encode("aB") == (is_fixed ? Tokens{0, 1} : Tokens{2}));
}

TEST_CASE("a fault in the files beside tokenizer.json is blamed on its own file") {
  const auto [config, fault] = GENERATE(table<std::string, std::string>({
      {R"({"added_tokens_decoder": []})", "added_tokens_decoder must be an object"},
      {R"({"added_tokens_decoder": {"1": {"content": "a", "rstrip": 1}}})", "a token in added"},
      {R"({"tokenizer_class": "LlamaTokenizer", "legacy": "no"})", "legacy must be true or false"},
  }));
  CHECK_THROWS_WITH(tokenizer_of({{"tokenizer.json", read_tokenizer_fixture("llama2")},
                                  {"tokenizer_config.json", config}}),
                    contains("tokenizer_config.json: " + fault));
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
