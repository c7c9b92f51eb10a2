#include "text/tokenizer.hpp"

#include <array>
#include <future>
#include <vector>

#include "core/error.hpp"
#include "tests/support/catch.hpp"
#include "tests/text/tokenizer_fixtures.hpp"
#include "tests/text/tokenizer_reference.hpp"

namespace troupe::test {
namespace {

constexpr std::array pipelines{"gpt2",         "smollm2", "llama3", "qwen2",     "llama2",
                               "phi3",         "mistral", "gemma",  "metaspace", "splits",
                               "prefix_space", "tekken",  "phi4",   "bert",      "xlmr"};

std::string join_bytes(const Tokenizer& tokenizer, const Tokens& tokens) {
  std::string bytes;
  for (const TokenId token : tokens) bytes += tokenizer.token_bytes(token);
  return bytes;
}

TEST_CASE("each pipeline encodes and decodes as the reference does") {
  const std::string name = GENERATE(from_range(pipelines));
  check_against_reference(load_tokenizer(name), name);
}

TEST_CASE("the bytes of a text's tokens add up to the text, with the space that was put first") {
  const std::string text = "the  stage\n🎭 é ☃";
  const auto [name, prefix] = GENERATE(table<std::string, std::string>(
      {{"gpt2", ""}, {"llama3", ""}, {"gemma", ""}, {"llama2", " "}, {"mistral", " "}}));
  const Tokenizer tokenizer = load_tokenizer(name);
  CHECK(join_bytes(tokenizer, tokenizer.encode(text, bare)) == prefix + text);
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
    CHECK(tokenizer.decode(Tokens{id}).empty());
    CHECK_FALSE(tokenizer.is_special(id));
  }
}

TEST_CASE("a prompt that is not UTF-8 is refused with the place of the fault") {
  const Tokenizer tokenizer = load_tokenizer("smollm2");
  CHECK_THROWS_AS(tokenizer.encode("ab\xC3"), RequestError);
  CHECK_THROWS_WITH(tokenizer.encode("ab\xED\xA0\x80"), contains("at byte 2"));
}

// Quadratic work on a million characters would take many minutes.
TEST_CASE("a run of a million characters is encoded without loss", "[long]") {
  const std::string name = GENERATE("smollm2", "llama3", "gemma");
  const Tokenizer tokenizer = load_tokenizer(name);
  for (const char character : {'a', ' ', '\n', '1', '<'}) {
    CAPTURE(name, character);
    const std::string text(1'000'000, character);
    const bool same = join_bytes(tokenizer, tokenizer.encode(text, bare)) == text;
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
  const bool same = tokenizer.decode(tokenizer.encode(mixed, bare)) == "q" + below + above;
  CHECK(same);
}

TEST_CASE("threads that share a tokenizer get what one thread gets") {
  const Tokenizer tokenizer = load_tokenizer("qwen2");
  const std::string text = read_tokenizer_fixture("gpt2");
  const Tokens alone = tokenizer.encode(text);
  std::array<std::future<Tokens>, 4> results;
  for (auto& result : results) {
    result = std::async(std::launch::async, [&] { return tokenizer.encode(text); });
  }
  for (auto& result : results) CHECK(result.get() == alone);
}

}  // namespace
}  // namespace troupe::test
