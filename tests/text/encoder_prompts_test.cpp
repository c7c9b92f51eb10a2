#include <memory>

#include "core/error.hpp"
#include "tests/support/catch.hpp"
#include "tests/text/tokenizer_reference.hpp"
#include "text/prompt_encoder.hpp"

namespace troupe::test {
namespace {

PromptEncoder bert_encoder(Files files = {}, const TemplateOptions& options = {}) {
  files.emplace("tokenizer.json", read_tokenizer_fixture("bert"));
  files.emplace("config.json", R"({"model_type": "bert"})");
  return read_prompt_encoder("here", reader_of(files), options);
}

Tokens tokens_within(const PromptEncoder& encoder, const Prompt& prompt, PromptRoom room = {512}) {
  return std::get<Tokens>(encoder.encode_within(prompt, room).content);
}

void check_recorded_prompt(const PromptEncoder& encoder, const boost::json::object& expected) {
  INFO(to_json_text(expected));
  Prompt prompt{std::string(expected.at("text").as_string())};
  if (const auto* second = expected.at("second").if_string()) prompt.second_text.emplace(*second);
  PromptRoom room{512};
  if (expected.contains("room")) {
    room = {expected.at("room").to_number<int>(),
            expected.at("side") == "left" ? Side::left : Side::right};
  }
  const Prompt encoded = encoder.encode_within(prompt, room);
  CHECK(std::get<Tokens>(encoded.content) == to_tokens(expected.at("ids")));
  CHECK(encoded.second_start == expected.at("second_start").as_int64());
}

TEST_CASE("an encoder's texts and pairs, whole or truncated, are as AutoTokenizer gives them") {
  const boost::json::array checkpoints = load_json("encoders").as_array();
  REQUIRE_FALSE(checkpoints.empty());
  for (const boost::json::value& checkpoint : checkpoints) {
    INFO(checkpoint.at("name").as_string().c_str());
    Files files;
    for (const auto& file : checkpoint.at("fixtures").as_object())
      files[file.key()] = read_file(fixture("tokenizers/" + std::string(file.value().as_string())));
    for (const auto& file : checkpoint.at("files").as_object())
      files[file.key()] = to_json_text(file.value());
    const PromptEncoder encoder = read_prompt_encoder("here", reader_of(files), {});
    for (const boost::json::value& prompt : checkpoint.at("prompts").as_array())
      check_recorded_prompt(encoder, prompt.as_object());
  }
}

TEST_CASE("vocab.txt may be saved as Windows saves it") {
  const Files files{{"vocab.txt", "\xEF\xBB\xBF[UNK]\r\n[CLS]\r\n[SEP]\r\nact\r\n##s"},
                    {"config.json", R"({"model_type": "bert"})"}};
  const PromptEncoder encoder = read_prompt_encoder("here", reader_of(files), {});
  CHECK(encoder.encode({"Acts x"}) == Tokens{1, 3, 4, 0, 2});
}

TEST_CASE("sentence-transformers' do_lower_case lowers the text of a cased tokenizer") {
  Files files{{"tokenizer_config.json", R"({"do_lower_case": false})"}};
  const Tokens lower = bert_encoder(files).encode({"the play [SEP]"});
  CHECK(bert_encoder(files).encode({"THE Play [SEP]"}) != lower);
  files["sentence_bert_config.json"] = R"({"do_lower_case": true})";
  CHECK(bert_encoder(files).encode({"THE Play [SEP]"}) == lower);
}

TEST_CASE("clean_up_tokenization_spaces closes up what decoding leaves apart") {
  const Tokens tokens = bert_encoder().tokenizer.encode("it's the act.", bare);
  CHECK(bert_encoder().tokenizer.decode(tokens) == "it ' s the act.");
  const Files files{{"tokenizer_config.json", R"({"clean_up_tokenization_spaces": true})"}};
  CHECK(bert_encoder(files).tokenizer.decode(tokens) == "it's the act.");
}

TEST_CASE("a cut that leaves no room for the special tokens is refused") {
  const PromptEncoder encoder = bert_encoder();
  CHECK(tokens_within(encoder, {"the play"}, {2, Side::right}) == encoder.encode({""}));
  CHECK_THROWS_WITH(tokens_within(encoder, {.content = "a", .second_text = "b"}, {2, Side::right}),
                    contains("must be at least 3"));
}

TEST_CASE("each text of a pair may have a limit of its own") {
  const PromptEncoder encoder = bert_encoder();
  const Prompt limited{
      .content = "a b c", .second_text = "d e f", .max_text_tokens = 1, .max_second_tokens = 2};
  CHECK(tokens_within(encoder, limited) == encoder.encode({"a [SEP] d e"}));
}

TEST_CASE("a given template joins a pair, whose texts are cut before it") {
  const char* source =
      "{{ instruction }}{% for m in messages %} {{ m.role }} {{ m.content }}"
      "{% endfor %} end";
  const PromptEncoder encoder = bert_encoder({}, {.source = source});
  const Prompt pair{.content = "a b",
                    .second_text = "d e f",
                    .max_second_tokens = 2,
                    .pair_variables_json = R"({"instruction": "the"})"};
  CHECK(tokens_within(encoder, pair) == encoder.encode({"the query a b document d e end"}));
}

TEST_CASE("tokens are cut as they stand, and the start of their second text moves with them") {
  const Prompt given{.content = Tokens{5, 6, 7, 8, 9}, .second_start = 3};
  const Prompt left = bert_encoder().encode_within(given, {3, Side::left});
  CHECK(std::get<Tokens>(left.content) == Tokens{7, 8, 9});
  CHECK(left.second_start == 1);
  const Prompt right = bert_encoder().encode_within(given, {3, Side::right});
  CHECK(std::get<Tokens>(right.content) == Tokens{5, 6, 7});
  CHECK(right.second_start == 0);
}

TEST_CASE("the parts of a prompt are encoded apart") {
  const Prompt parts{.content = Tokens{7}, .next = std::make_shared<Prompt>(Prompt{""})};
  CHECK(tokens_within(bert_encoder(), parts) == Tokens{7, 2, 3});
}

TEST_CASE("a text that is long only in bytes fits a vocabulary of word pieces") {
  const PromptEncoder encoder = bert_encoder();
  const std::string text = std::string(2000, 'a') + std::string(2000, ' ');
  CHECK(tokens_within(encoder, {text}, {4}) == encoder.encode({"[UNK]"}));
}

}  // namespace
}  // namespace troupe::test
