#include "text/tokenizer_config.hpp"

#include "core/error.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using test::contains;
using Tokens = std::map<std::string, std::string>;

TEST_CASE("absent files give no template and no tokens") {
  const TokenizerConfig config = parse_tokenizer_config("", "");
  CHECK_FALSE(config.chat_template);
  CHECK(config.special_tokens.empty());
}

TEST_CASE("the template is a string, or the default of a named list") {
  const auto source = [](const std::string& json) {
    return parse_tokenizer_config(R"({"chat_template": )" + json + "}", "").chat_template;
  };
  CHECK(source(R"("a")") == "a");
  CHECK(source(R"([{"name": "rag", "template": "a"}, {"name": "default", "template": "b"}])") ==
        "b");
  CHECK_FALSE(source(R"([{"name": "rag", "template": "a"}])"));
  CHECK_FALSE(source("null"));
}

TEST_CASE("only a named list has a template for tools") {
  const char* list = R"({"chat_template": [{"name": "tool_use", "template": "a"}]})";
  CHECK(parse_tokenizer_config(list, "").tool_template == "a");
  CHECK_FALSE(parse_tokenizer_config(R"({"chat_template": "a"})", "").tool_template);
}

TEST_CASE("tokens are strings or objects, and settings with like names are not tokens") {
  const char* json = R"({"bos_token": "<s>", "eos_token": {"content": "</s>"}, "unk_token": null,
      "add_bos_token": true, "boi_token": "<b>", "extra_special_tokens": {"image_token": "<i>"}})";
  CHECK(parse_tokenizer_config(json, "").special_tokens == Tokens{{"bos_token", "<s>"},
                                                                  {"eos_token", "</s>"},
                                                                  {"boi_token", "<b>"},
                                                                  {"image_token", "<i>"}});
}

TEST_CASE("the special tokens map overrides only a config that does not list added tokens") {
  const char* map = R"({"eos_token": "b"})";
  CHECK(parse_tokenizer_config(R"({"eos_token": "a"})", map).special_tokens ==
        Tokens{{"eos_token", "b"}});
  CHECK(parse_tokenizer_config(R"({"eos_token": "a", "added_tokens_decoder": {}})", map)
            .special_tokens == Tokens{{"eos_token", "a"}});
}

TEST_CASE("a fault in a tokenizer's settings is named with its file") {
  CHECK_THROWS_AS(parse_tokenizer_config("{", ""), SetupError);
  CHECK_THROWS_WITH(parse_tokenizer_config("", "[]"), contains("special_tokens_map.json"));
  CHECK_THROWS_WITH(parse_tokenizer_config(R"({"eos_token": 2})", ""),
                    contains("tokenizer_config.json: eos_token"));
  CHECK_THROWS_WITH(parse_tokenizer_config(R"({"chat_template": 2})", ""),
                    contains("chat_template"));
  CHECK_THROWS_WITH(parse_tokenizer_config(R"({"chat_template": [{}]})", ""), contains("\"name\""));
}

}  // namespace
}  // namespace troupe
