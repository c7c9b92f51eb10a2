#include "text/tokenizer_config.hpp"

#include "core/error.hpp"
#include "tests/support/catch.hpp"
#include "tests/text/tokenizer_fixtures.hpp"

namespace troupe::test {
namespace {

using NamedTokens = std::map<std::string, std::string>;

TokenizerConfig config_of(const std::string& config, const std::string& map = "{}") {
  return read_tokenizer_config(
      reader_of({{"tokenizer_config.json", config}, {"special_tokens_map.json", map}}));
}

TEST_CASE("absent files give no template and no tokens") {
  const TokenizerConfig config = read_tokenizer_config(reader_of({}));
  CHECK_FALSE(config.chat_template);
  CHECK(config.special_tokens.empty());
}

TEST_CASE("the template is a string, or the default of a named list") {
  const auto source = [](const std::string& json) {
    return config_of(R"({"chat_template": )" + json + "}").chat_template;
  };
  CHECK(source(R"("a")") == "a");
  CHECK(source(R"([{"name": "rag", "template": "a"}, {"name": "default", "template": "b"}])") ==
        "b");
  CHECK_FALSE(source(R"([{"name": "rag", "template": "a"}])"));
  CHECK_FALSE(source("null"));
}

TEST_CASE("templates may be an object by name") {
  const auto config = config_of(R"({"chat_template": {"tool_use": "a", "default": "b", "c": 1}})");
  CHECK(config.chat_template == "b");
  CHECK(config.tool_template == "a");
  CHECK_THROWS_WITH(config_of(R"({"chat_template": {"default": 1}})"),
                    contains("chat_template.default must be a string"));
}

TEST_CASE("chat_template.json has the template when no other file has one") {
  Files files{{"chat_template.json", R"({"chat_template": "processor"})"}};
  CHECK(read_tokenizer_config(reader_of(files)).chat_template == "processor");
  files["tokenizer_config.json"] = R"({"chat_template": "config"})";
  CHECK(read_tokenizer_config(reader_of(files)).chat_template == "config");
}

TEST_CASE("chat_template.jinja replaces the config's template for tools too") {
  const TokenizerConfig config = read_tokenizer_config(
      reader_of({{"chat_template.jinja", "file"},
                 {"tokenizer_config.json", R"({"chat_template": {"tool_use": "older"}})"}}));
  CHECK(config.chat_template == "file");
  CHECK_FALSE(config.tool_template);
}

TEST_CASE("a lone template is not one for tools") {
  const char* list = R"({"chat_template": [{"name": "tool_use", "template": "a"}]})";
  CHECK(config_of(list).tool_template == "a");
  CHECK_FALSE(config_of(R"({"chat_template": "a"})").tool_template);
}

TEST_CASE("tokens are strings or objects, and settings with like names are not tokens") {
  const char* json = R"({"bos_token": "<s>", "eos_token": {"content": "</s>"}, "unk_token": null,
      "add_bos_token": true, "boi_token": "<b>", "extra_special_tokens": {"image_token": "<i>"}})";
  CHECK(config_of(json).special_tokens == NamedTokens{{"bos_token", "<s>"},
                                                      {"eos_token", "</s>"},
                                                      {"boi_token", "<b>"},
                                                      {"image_token", "<i>"}});
}

TEST_CASE("the special tokens map overrides only a config that does not list added tokens") {
  const char* map = R"({"eos_token": "b"})";
  CHECK(config_of(R"({"eos_token": "a"})", map).special_tokens == NamedTokens{{"eos_token", "b"}});
  CHECK(config_of(R"({"eos_token": "a", "added_tokens_decoder": {}})", map).special_tokens ==
        NamedTokens{{"eos_token", "a"}});
}

TEST_CASE("the tokens that a tokenizer's class has by default fill in those that are left out") {
  const std::string end = "<|endoftext|>";
  CHECK(config_of(R"({"tokenizer_class": "GPT2Tokenizer"})").special_tokens ==
        NamedTokens{{"bos_token", end}, {"eos_token", end}, {"unk_token", end}});
  CHECK(config_of(R"({"tokenizer_class": "Qwen2Tokenizer", "eos_token": "a", "unk_token": null})")
            .special_tokens == NamedTokens{{"eos_token", "a"}, {"pad_token", end}});
  CHECK(read_tokenizer_config(reader_of({{"config.json", R"({"model_type": "gpt2"})"}}))
            .special_tokens ==
        NamedTokens{{"bos_token", end}, {"eos_token", end}, {"unk_token", end}});
}

TEST_CASE("a fault in a tokenizer's settings is named with its file") {
  CHECK_THROWS_AS(config_of("{"), SetupError);
  CHECK_THROWS_WITH(config_of("{}", "[]"), contains("special_tokens_map.json"));
  CHECK_THROWS_WITH(config_of(R"({"eos_token": 2})"),
                    contains("tokenizer_config.json: a token in eos_token"));
  CHECK_THROWS_WITH(config_of("{}", R"({"eos_token": 2})"),
                    contains("special_tokens_map.json: a token in eos_token"));
  CHECK_THROWS_WITH(config_of(R"({"chat_template": 2})"), contains("chat_template"));
  CHECK_THROWS_WITH(config_of(R"({"chat_template": [{}]})"), contains("\"name\""));
}

}  // namespace
}  // namespace troupe::test
