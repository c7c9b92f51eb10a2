#include "text/stream_decoder.hpp"

#include <random>
#include <vector>

#include "core/support/utf8.hpp"
#include "tests/support/catch.hpp"
#include "tests/text/tokenizer_fixtures.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a stream keeps its first space, and holds a split character until it is whole") {
  const Tokenizer tokenizer = load_tokenizer("llama2");
  StreamDecoder stream(tokenizer, true);
  const auto push = [&](const char* token) { return stream.push(tokenizer.find(token).value()); };
  CHECK(push("▁") == " ");
  CHECK(push("<0xE2>").empty());
  CHECK(push("<0x82>").empty());

  SECTION("completed") {
    CHECK(push("<0xAC>") == "€");
    CHECK(stream.finish().empty());
  }
  SECTION("broken off by another token") {
    CHECK(push("a") == "\uFFFDa");
  }
  SECTION("broken off by the end") {
    CHECK(stream.finish() == "\uFFFD");
    CHECK(stream.finish().empty());
  }
}

TEST_CASE("a stream shows special tokens only if asked") {
  const Tokenizer tokenizer = load_tokenizer("qwen2");
  const TokenId special = tokenizer.find("<|turn|>").value();
  CHECK(StreamDecoder(tokenizer, true).push(special).empty());
  CHECK(StreamDecoder(tokenizer, false).push(special) == "<|turn|>");
  CHECK(StreamDecoder(tokenizer, true).push(tokenizer.find("<left>").value()) == "<left>");
}

TEST_CASE("streamed byte-level tokens add up to their decoding, in pieces of whole UTF-8") {
  const Tokenizer tokenizer = load_tokenizer("gpt2");
  const bool skip_special_tokens = GENERATE(false, true);
  std::mt19937 random(1);
  std::vector<TokenId> tokens(5000);
  StreamDecoder stream(tokenizer, skip_special_tokens);
  std::string text;
  for (TokenId& token : tokens) {
    token = static_cast<TokenId>(random() % (tokenizer.size() + 10));
    const std::string piece = stream.push(token);
    REQUIRE(valid_utf8_prefix(piece) == piece.size());
    text += piece;
  }
  if (skip_special_tokens)
    std::erase_if(tokens, [&](TokenId id) { return tokenizer.is_special(id); });
  CHECK(text + stream.finish() == tokenizer.decode(tokens));
}

}  // namespace
}  // namespace troupe::test
