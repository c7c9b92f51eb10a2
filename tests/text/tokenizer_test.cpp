#include "text/tokenizer.hpp"

#include <array>
#include <future>
#include <map>
#include <vector>

#include <boost/json/value.hpp>

#include "core/error.hpp"
#include "core/json.hpp"
#include "tests/support/catch.hpp"
#include "tests/text/tokenizer_fixtures.hpp"
#include "text/tokenizer_files.hpp"

namespace troupe::test {
namespace {

namespace json = boost::json;
using Tokens = std::vector<TokenId>;

constexpr std::array pipelines{"gpt2",         "smollm2", "llama3", "qwen2",     "llama2",
                               "phi3",         "mistral", "gemma",  "metaspace", "splits",
                               "prefix_space", "tekken",  "phi4"};

json::value load_json(const std::string& name) {
  return parse_json(read_tokenizer_fixture(name));
}

Tokens to_tokens(const json::value& list) {
  Tokens tokens;
  for (const auto& id : list.as_array()) tokens.push_back(static_cast<TokenId>(id.as_int64()));
  return tokens;
}

/// The fixtures leave out a decoding that equals the one before it.
void check_decoding(const Tokenizer& tokenizer, const json::object& expected, std::string text) {
  const Tokens tokens = to_tokens(expected.at("ids"));
  if (expected.contains("decoded")) text = expected.at("decoded").as_string();
  CHECK(tokenizer.decode(tokens, false) == text);
  if (expected.contains("skipped")) text = expected.at("skipped").as_string();
  CHECK(tokenizer.decode(tokens, true) == text);
}

std::string join_bytes(const Tokenizer& tokenizer, const Tokens& tokens) {
  std::string bytes;
  for (const TokenId token : tokens) bytes += tokenizer.token_bytes(token);
  return bytes;
}

void check_against_reference(const Tokenizer& tokenizer, const std::string& name) {
  const json::array texts = load_json("texts").as_array();
  const json::value expected = load_json(name + ".expected");
  CAPTURE(name);

  CHECK(tokenizer.size() == expected.at("size").as_int64());
  for (std::size_t i = 0; i < texts.size(); ++i) {
    const std::string text(texts[i].as_string());
    CAPTURE(text);
    CHECK(tokenizer.encode(text, false) == to_tokens(expected.at("texts").at(i).at("ids")));
    check_decoding(tokenizer, expected.at("texts").at(i).as_object(), text);
    if (const json::value* framed = expected.at("framed").as_array().if_contains(i)) {
      CHECK(tokenizer.encode(text, true) == to_tokens(*framed));
    }
  }
  for (const auto& drawn : expected.at("drawn").as_array())
    check_decoding(tokenizer, drawn.as_object(), "");
}

TEST_CASE("each pipeline encodes and decodes as the reference does") {
  const std::string name = GENERATE(from_range(pipelines));
  check_against_reference(load_tokenizer(name), name);
}

using Files = std::map<std::string, std::string, std::less<>>;

Files files_of(const std::string& name) {
  Files files;
  for (const std::string file : {"vocab.json", "merges.txt"}) {
    files[file] = read_file(fixture("tokenizers/" + file));
  }
  const json::value others = load_json(name + ".files");
  for (const auto& file : others.as_object()) files[file.key()] = to_json_text(file.value());
  return files;
}

Tokenizer tokenizer_of(const Files& files) {
  return read_tokenizer("here", [&](std::string_view name) {
    const auto found = files.find(name);
    return found == files.end() ? std::nullopt : std::optional(found->second);
  });
}

TEST_CASE("vocab.json and merges.txt give the tokenizer that transformers makes of them") {
  const std::string name = GENERATE("opt", "qwen2_listed", "gpt2_extended");
  check_against_reference(tokenizer_of(files_of(name)), name);
}

TEST_CASE("merges.txt may be saved as Windows saves it") {
  Files files = files_of("opt");
  std::string saved = "\xEF\xBB\xBF";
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
      {"vocab.json", "{", "vocab.json: "},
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

TEST_CASE("the bytes of a text's tokens add up to the text, with the space that was put first") {
  const std::string text = "the  stage\n🎭 é ☃";
  const auto [name, prefix] = GENERATE(table<std::string, std::string>(
      {{"gpt2", ""}, {"llama3", ""}, {"gemma", ""}, {"llama2", " "}, {"mistral", " "}}));
  const Tokenizer tokenizer = load_tokenizer(name);
  CHECK(join_bytes(tokenizer, tokenizer.encode(text, false)) == prefix + text);
}

TEST_CASE("tokens are found by their spelling and give their raw bytes") {
  const Tokenizer pieces = load_tokenizer("llama2");
  CHECK(pieces.find("<s>") == 1);
  CHECK(pieces.token_bytes(1) == "<s>");
  CHECK(pieces.token_bytes(pieces.find("<0xE2>").value()) == "\xE2");
  CHECK(pieces.token_bytes(pieces.find("▁▁▁▁").value()) == "    ");
  CHECK(pieces.find("<|turn|>") == pieces.size() - 1);
  CHECK_FALSE(pieces.find("<|turn"));

  const Tokenizer bytes = load_tokenizer("gpt2");
  CHECK(bytes.token_bytes(bytes.find("Ġð").value()) == " \xF0");

  const Tokenizer marks = load_tokenizer("metaspace");
  CHECK(marks.token_bytes(marks.find("▁▁▁").value()) == "   ");
}

TEST_CASE("an id with no token gives nothing") {
  const Tokenizer tokenizer = load_tokenizer("gpt2");
  for (const TokenId id : {-1, tokenizer.size(), 1 << 30}) {
    CHECK(tokenizer.token_bytes(id).empty());
    CHECK(tokenizer.decode(Tokens{id}, true).empty());
    CHECK_FALSE(tokenizer.is_special(id));
  }
}

TEST_CASE("a prompt that is not UTF-8 is refused with the place of the fault") {
  const Tokenizer tokenizer = load_tokenizer("smollm2");
  CHECK_THROWS_AS(tokenizer.encode("ab\xC3", false), RequestError);
  CHECK_THROWS_WITH(tokenizer.encode("ab\xED\xA0\x80", false), contains("at byte 2"));
}

// Quadratic work on a million characters would take many minutes.
TEST_CASE("a run of a million characters is encoded without loss", "[long]") {
  const std::string name = GENERATE("smollm2", "llama3", "gemma");
  const Tokenizer tokenizer = load_tokenizer(name);
  for (const char character : {'a', ' ', '\n', '1', '<'}) {
    CAPTURE(name, character);
    const std::string text(1'000'000, character);
    const bool same = join_bytes(tokenizer, tokenizer.encode(text, false)) == text;
    CHECK(same);
  }
}

TEST_CASE("a long run of combining marks is put in canonical order") {
  const Tokenizer tokenizer = load_tokenizer("qwen2");
  std::string mixed = "q";
  std::string below;
  std::string above;
  for (int i = 0; i < 200'000; ++i) {
    mixed += "\u0307\u0323";
    below += "\u0323";
    above += "\u0307";
  }
  const bool same = tokenizer.decode(tokenizer.encode(mixed, false), false) == "q" + below + above;
  CHECK(same);
}

TEST_CASE("threads that share a tokenizer get what one thread gets") {
  const Tokenizer tokenizer = load_tokenizer("qwen2");
  const std::string text = read_tokenizer_fixture("gpt2");
  const Tokens alone = tokenizer.encode(text, true);
  std::array<std::future<Tokens>, 4> results;
  for (auto& result : results) {
    result = std::async(std::launch::async, [&] { return tokenizer.encode(text, true); });
  }
  for (auto& result : results) CHECK(result.get() == alone);
}

}  // namespace
}  // namespace troupe::test
