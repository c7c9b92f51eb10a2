#include "text/prompt_encoder.hpp"

#include "core/error.hpp"
#include "tests/support/catch.hpp"
#include "tests/text/tokenizer_fixtures.hpp"

namespace troupe::test {
namespace {

PromptEncoder encoder_of(Files files, const TemplateOptions& options = {}) {
  files.emplace("tokenizer.json", read_tokenizer_fixture("qwen2"));
  return read_prompt_encoder("here", reader_of(files), options);
}

std::string prompt_of(const PromptEncoder& encoder, const std::string& variables = "") {
  const Chat chat{.messages = {{"user", "Hi"}}, .variables_json = variables};
  return encoder.tokenizer.decode(encoder.encode({chat}));
}

TEST_CASE("a given template wins over a template's own file, and that over the config") {
  const std::string with_tools = R"({"tools": [1]})";
  Files files{{"tokenizer_config.json", R"({"chat_template": "config"})"}};
  CHECK(prompt_of(encoder_of(files)) == "config");
  files["chat_template.jinja"] = "file";
  files["additional_chat_templates/tool_use.jinja"] = "tools";
  CHECK(prompt_of(encoder_of(files)) == "file");
  CHECK(prompt_of(encoder_of(files), with_tools) == "tools");
  CHECK(prompt_of(encoder_of(files, {.source = "given"}), with_tools) == "given");
}

TEST_CASE("a fault in the checkpoint's template refuses chats, and one in a given one the start") {
  const PromptEncoder encoder = encoder_of({{"chat_template.jinja", "{% if %}"}});
  CHECK_THROWS_WITH(prompt_of(encoder), contains("chat template cannot be used"));
  CHECK_THROWS_AS(encoder_of({}, {.source = "{% if %}"}), SetupError);
}

TEST_CASE("the default end token of a tokenizer's class reaches the template and ends a text") {
  const Files files{{"vocab.json", read_tokenizer_fixture("vocab")},
                    {"merges.txt", read_file(fixture("tokenizers/merges.txt"))},
                    {"tokenizer_config.json", R"({"tokenizer_class": "GPT2Tokenizer"})"}};
  const PromptEncoder encoder = read_prompt_encoder(
      "here", reader_of(files), {.source = "{{ messages[0].content }}{{ eos_token }}"});
  CHECK(prompt_of(encoder) == "Hi<|endoftext|>");
  CHECK(encoder.tokenizer.spelling(encoder.end_token().value()) == "<|endoftext|>");
}

TEST_CASE("a text that the tokenizer gives up on is blamed on the field that it came from") {
  const char* file = R"-({"model": {"vocab": {"a": 0, "b": 1}, "merges": []}, "pre_tokenizer":
      {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "(*LIMIT_MATCH=1000)(a+)+$"}}})-";
  const std::string text = std::string(40, 'a') + "b";
  const PromptEncoder encoder = encoder_of({{"tokenizer.json", file}}, {.source = text});
  const auto blamed = [&](const Prompt& prompt) -> std::string {
    try {
      encoder.encode(prompt);
    } catch (const RequestError& error) {
      return error.field();
    }
    return "nothing";
  };
  CHECK(blamed({text}) == "prompt");
  CHECK(blamed({Chat{{{"user", "Hi"}}}}) == "messages");
}

}  // namespace
}  // namespace troupe::test
