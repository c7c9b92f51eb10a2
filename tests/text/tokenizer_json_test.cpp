#include <string>
#include <vector>

#include "core/error.hpp"
#include "tests/support/catch.hpp"
#include "text/tokenizer.hpp"
#include "text/tokenizing/pattern.hpp"

namespace troupe::test {
namespace {

using Tokens = std::vector<TokenId>;

/// A file with a tiny model, and `members` beside it.
std::string file_with(const std::string& members) {
  return R"({"model": {"vocab": {"a": 0, "b": 1, "ab": 2, "aba": 3},
                       "merges": ["ab a", "a b"]}, )" +
         members + "}";
}

std::string file_with_model(const std::string& members) {
  return R"({"model": {)" + members + "}}";
}

std::string file_with_regex(const std::string& json_text) {
  return file_with(R"("pre_tokenizer": {"type": "Split", "behavior": "Isolated",
                                        "pattern": {"Regex": ")" +
                   json_text + "\"}}");
}

std::string refusal(const std::string& file) {
  try {
    const Tokenizer tokenizer(file);
  } catch (const SetupError& error) {
    return error.what();
  }
  return "accepted";
}

TEST_CASE("an unknown component is refused by name and place") {
  for (const std::string stage : {"normalizer", "pre_tokenizer", "post_processor", "decoder"}) {
    CHECK_THAT(refusal(file_with('"' + stage + R"(": {"type": "Novel"})")),
               contains(stage + R"(.type is "Novel")"));
  }
  CHECK_THAT(refusal(file_with(R"("decoder": {"type": "Sequence",
                                  "decoders": [{"type": "Fuse"}, {"type": "CTC"}]})")),
             contains(R"(decoder.decoders[1].type is "CTC")"));
  CHECK_THAT(refusal(file_with_model(R"("type": "WordLevel")")), contains("WordLevel"));
}

TEST_CASE("a setting that would change the tokens and is not implemented is refused") {
  CHECK_THAT(refusal(file_with_model(R"("merges": [], "dropout": 0.1)")), contains("dropout"));
  CHECK_THAT(refusal(file_with_model(R"("merges": [], "end_of_word_suffix": "</w>")")),
             contains("end_of_word_suffix"));
}

TEST_CASE("steps that could fill the memory or the stack are refused") {
  const auto with_steps = [](const std::string& stage, const std::string& list,
                             const std::string& step, int count) {
    std::string steps = step;
    for (int i = 1; i < count; ++i) steps += ", " + step;
    return refusal(
        file_with('"' + stage + R"(": {"type": "Sequence", ")" + list + R"(": [)" + steps + "]}"));
  };
  const std::string doubles = R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"})";
  const std::string shortens = R"({"type": "Replace", "pattern": {"Regex": "a+"}, "content": "a"})";
  CHECK(with_steps("normalizer", "normalizers", doubles, 8) == "accepted");
  CHECK(with_steps("normalizer", "normalizers", shortens, 256) == "accepted");
  CHECK_THAT(with_steps("normalizer", "normalizers", shortens, 257), contains("256 steps"));
  CHECK_THAT(with_steps("normalizer", "normalizers", doubles, 9), contains("[8] lets a text grow"));
  CHECK_THAT(with_steps("decoder", "decoders", doubles, 9), contains("256 times"));
  CHECK_THAT(with_steps("pre_tokenizer", "pretokenizers", R"({"type": "ByteLevel"})", 9),
             contains("256 times"));
}

TEST_CASE("a damaged file is refused with its fault") {
  const auto [file, fault] = GENERATE(table<std::string, std::string>({
      {"{", "not valid JSON"},
      {"[]", "tokenizer.json does not hold a JSON object"},
      {"{}", "model must be an object"},
      {file_with_model(R"("merges": [], "vocab": {"a": -1})"), R"(give "a" an id)"},
      {file_with_model(R"("merges": [], "vocab": {"a": 2000000000})"), "0 to 4194303"},
      {file_with_model(R"("merges": [], "vocab": {"a": 0, "b": 0})"), "gives id 0 to both"},
      {file_with_model(R"("merges": ["a"], "vocab": {"a": 0})"), "entry 0 must be a pair"},
      {file_with_model(R"("merges": ["a a"], "vocab": {"a": 0})"), R"(needs "aa")"},
      {file_with(R"("added_tokens": [{"content": 1}])"), "added_tokens[0].content"},
      {file_with(R"("post_processor": {"type": "TemplateProcessing",
           "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}],
           "special_tokens": {"s": {"ids": [4]}}})"),
       "adds id 4, which has no token"},
      {file_with(R"-("added_tokens": [{"content": "ababab"}], "normalizer": {"type": "Replace",
           "pattern": {"Regex": "(*LIMIT_MATCH=1)(a|b)+(c|d)"}, "content": ""})-"),
       "gives up on one of the file's tokens"},
      {file_with_model(R"("vocab": [["a", 0], ["b"]], "unk_id": 0)"), "entry 1 must be a string"},
      {file_with_model(R"("vocab": [["a", 0]], "unk_id": 1)"), "unk_id is the id of no token"},
      {file_with_model(R"("vocab": {"a": 0}, "unk_token": "?", "continuing_subword_prefix": "",
           "max_input_chars_per_word": 9)"),
       R"(unk_token is "?", which the vocabulary lacks)"},
      {file_with(R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": "a?a="})"),
       "is not base64"},
      {file_with(R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": "CAAAAAAA"})"),
       "its trie does not fit"},
      {file_with_regex("(a"), "missing closing parenthesis"},
  }));
  CHECK_THAT(refusal(file), contains(fault));
}

TEST_CASE("regex syntax that the reference would read differently is refused") {
  for (const char* expression : {R"(\\w+)", "[a[b]]", "[a-z&&b]", "[^a&&[b]]", "[c[a&&[b]]]",
                                 "[a&&[b]c]", "a{1,3}+", "(?m:.)", R"(\\pL)", R"(\\Qa)"}) {
    CHECK_THAT(refusal(file_with_regex(expression)), contains("differently"));
  }
  CHECK(refusal(file_with_regex(R"(\\p{L}+|[\\[}+]|\\\\w)")) == "accepted");
}

TEST_CASE("a script's class leaves out the punctuation that it shares, as in the reference") {
  const std::string han =
      GENERATE(as<std::string>(), R"(\\p{Han})", R"([^\\P{Han}])", R"([^\\p{^Han}])");
  const Tokenizer tokenizer(R"({"model": {"vocab": {"字": 0, "。": 1}, "merges": []},
      "normalizer": {"type": "Replace", "content": "", "pattern": {"Regex": ")" +
                            han + "\"}}}");
  CHECK(tokenizer.encode("字。") == Tokens{1});
}

TEST_CASE("classes that intersect, as in Kimi's pattern, match as in the reference") {
  const auto words = tokenizing::Pattern::regex(
      R"([\p{Han}]+|[\p{Lu}\p{Lo}&&[^\p{Han}]]*[\p{Ll}\p{Lo}&&[^\p{Han}]]+)");
  const auto split = [&](const std::string& text) {
    std::vector<std::string> found;
    words.for_each_match(text, [&](std::size_t begin, std::size_t end) {
      found.push_back(text.substr(begin, end - begin));
    });
    return found;
  };
  CHECK(split("aBc漢字かなDe漢") == std::vector<std::string>{"a", "Bc", "漢字", "かなDe", "漢"});
  CHECK(split(std::string(100'000, 'a')).size() == 1);
}

TEST_CASE("a prompt that exhausts the regex engine is refused") {
  const Tokenizer tokenizer(file_with_regex("(*LIMIT_MATCH=1000)(a+)+$"));
  CHECK_THROWS_AS(tokenizer.encode(std::string(40, 'a') + "b"), RequestError);
}

TEST_CASE("a merge that opens a better rule gives way to it, in short and long words") {
  // In "abab" the first "a b" opens "ab a", which outranks the second "a b" and takes its "a".
  const Tokenizer tokenizer(file_with(R"("decoder": null)"));
  std::string text;
  Tokens expected;
  for (int i = 0; i < 50; ++i) {
    text += "abab";
    expected.insert(expected.end(), {3, 1});
    CHECK(tokenizer.encode(text) == expected);
  }
}

TEST_CASE("the size counts gaps in the ids, and the longest token may be an added one") {
  const Tokenizer gaps(file_with_model(R"("merges": [], "vocab": {"a": 0, "b": 9})"));
  CHECK(gaps.size() == 10);
  CHECK(gaps.token_bytes(5).empty());

  const Tokenizer added(file_with(R"("decoder": {"type": "Fuse"},
      "added_tokens": [{"id": 4, "content": "<end>", "special": true}])"));
  CHECK(added.size() == 5);
  CHECK(added.max_token_bytes() == 5);
}

TEST_CASE("a special token is known as one even if the normalizer changes its spelling") {
  const Tokenizer tokenizer(file_with(R"("normalizer": {"type": "Prepend", "prepend": "_"},
      "added_tokens": [{"id": 4, "content": "</s>", "special": true, "normalized": true}])"));
  CHECK(tokenizer.is_special(4));
}

}  // namespace
}  // namespace troupe::test
