// That the short cuts to a mask change nothing, and what the compiler keeps.
#include <future>
#include <random>

#include "core/support/utf8.hpp"
#include "tests/support/catch.hpp"
#include "tests/text/grammar/speller.hpp"
#include "text/grammar/error.hpp"

namespace troupe::test {
namespace {

const std::vector<StructuredOutput>& samples() {
  static const std::vector<StructuredOutput> outputs{
      schema(R"({"minLength": 3, "maxLength": 24})"),
      schema(R"({"items": {"anyOf": [{"maxLength": 2}, {"pattern": "^[a-z]+$"}]}, "minItems": 5})"),
      schema(R"({"required": ["a"], "type": "object"})"),
      regex(R"(.{2}\p{Lu}[é-ü一-丏😀]{3}\W)"),
      {.kind = StructuredOutput::Kind::regex, .source = "[0-9]+", .after = "e"}};
  return outputs;
}

/// Draws evenly from each mask, until one is empty.
std::vector<TokenId> wander(const Speller& speller, GrammarState& state, unsigned seed, int count) {
  std::mt19937 random(seed);
  std::vector<TokenId> tokens;
  while (std::ssize(tokens) < count) {
    const auto mask = speller.mask_of(state);
    std::vector<TokenId> allowed;
    for (TokenId token = 0; token < speller.tokenizer->size(); ++token) {
      if (allows(mask, token)) allowed.push_back(token);
    }
    if (allowed.empty()) break;
    state.advance(tokens.emplace_back(allowed[random() % allowed.size()]));
  }
  return tokens;
}

bool can_follow(const Grammar& grammar, std::span<const TokenId> tokens, TokenId next) {
  const auto state = grammar.start();
  for (const TokenId token : tokens) state->advance(token);
  return try_advance(*state, next);
}

/// Each character takes five steps in each alternative, which is twice what a token earns.
StructuredOutput costly_strings(const std::string& title = "") {
  std::string source = R"({"title": ")" + title + R"(", "anyOf": [{"type": "null"})";
  for (int length = 1000; length < 21'000; ++length)
    source += R"(, {"maxLength": )" + std::to_string(length) + "}";
  return schema(source + "]}");
}

void begin_string(const Speller& speller, GrammarState& state, int length,
                  std::string_view token = "x") {
  state.advance(speller.tokenizer->find("\"").value());
  for (int i = 0; i < length; ++i) state.advance(speller.tokenizer->find(token).value());
}

}  // namespace

TEST_CASE("a mask holds just the tokens that can be read one by one") {
  Speller speller(GENERATE(as<std::string>(), "smollm2", "llama2", "metaspace"));
  for (const StructuredOutput& output : samples()) {
    const auto grammar = speller.compiler.compile(output);
    const std::vector<TokenId> tokens = wander(speller, *grammar->start(), 1, 20);
    const auto state = grammar->start();
    for (std::size_t count = 0; count < tokens.size(); state->advance(tokens[count++])) {
      std::vector<std::uint32_t> expected(mask_words(speller.tokenizer->size()));
      for (TokenId token = 0; token < speller.tokenizer->size(); ++token) {
        if (can_follow(*grammar, std::span(tokens).first(count), token)) allow(expected, token);
      }
      INFO(output.source << " after " << count << " tokens");
      REQUIRE(speller.mask_of(*state) == expected);
    }
  }
}

TEST_CASE("every walk ends in valid UTF-8 without a special token, with or without byte tokens") {
  Speller speller(GENERATE(as<std::string>(), "smollm2", "llama2", "gemma", "metaspace"));
  const auto grammar = speller.compiler.compile(regex(".{6}[^a-z]{2}"));
  for (unsigned seed = 0; seed < 40; ++seed) {
    const auto state = grammar->start();
    std::string text;
    for (const TokenId token : wander(speller, *state, seed, 100)) {
      if (!speller.tokenizer->is_special(token)) text += speller.tokenizer->token_bytes(token);
    }
    CHECK(state->is_complete());
    CHECK(valid_utf8_prefix(text) == text.size());
    CHECK(count_characters(text) == 8);
  }
}

TEST_CASE("choices on several threads are not disturbed when their grammar forgets its states") {
  Speller roomy;
  Speller forgetful("smollm2", {.memo_bytes = 0});
  for (const StructuredOutput& output : samples()) {
    const auto grammar = forgetful.compiler.compile(output);
    std::vector<std::future<std::vector<TokenId>>> walks(3);
    for (unsigned seed = 0; seed < walks.size(); ++seed)
      walks[seed] = std::async(
          std::launch::async, [&, seed] { return wander(forgetful, *grammar->start(), seed, 60); });
    for (unsigned seed = 0; seed < walks.size(); ++seed)
      CHECK(walks[seed].get() == wander(roomy, *roomy.compiler.compile(output)->start(), seed, 60));
  }
}

TEST_CASE("a choice that keeps too many alternatives open fails, and its grammar serves on",
          "[long]") {
  Speller speller;
  std::string source = R"({"anyOf": [{"type": "null"})";
  for (int length = 1; length <= 3000; ++length)
    source += R"(, {"type": "string", "maxLength": )" + std::to_string(length) + "}";
  const auto grammar = speller.compiler.compile(schema(source + "]}"));
  CHECK_THROWS_AS(speller.feed(*grammar->start(), '"' + std::string(1000, 'x')),
                  grammar::GrammarError);
  CHECK(speller.accepts(*grammar, "null"));
}

TEST_CASE("the choices of a grammar share their savings, which are renewed once all have gone",
          "[long]") {
  Speller speller("smollm2", {.memo_bytes = 0});
  const auto grammar = speller.compiler.compile(costly_strings());
  {
    const auto first = grammar->start();
    const auto second = grammar->start();
    CHECK_THROWS_WITH(begin_string(speller, *first, 200), contains("too many alternatives"));
    CHECK_THROWS_WITH(begin_string(speller, *second, 4), contains("too many alternatives"));
  }
  CHECK_NOTHROW(begin_string(speller, *grammar->start(), 4));
}

TEST_CASE("all grammars draw on one reserve, which tokens refill and simple grammars do not need",
          "[long]") {
  Speller speller("smollm2", {.memo_bytes = 0, .reserve_work = 1'000'000});
  const auto simple = speller.compiler.compile(regex("x*"))->start();
  const auto first = speller.compiler.compile(costly_strings("first"));
  const auto second = speller.compiler.compile(costly_strings("second"));
  const char* word = "Ġthe";  // Its four characters take 400,000 steps.
  CHECK_THROWS_WITH(begin_string(speller, *first->start(), 5, word),
                    contains("too many alternatives"));
  CHECK_THROWS_WITH(begin_string(speller, *second->start(), 2, word),
                    contains("the reserve that all grammars share is spent"));
  // Twenty tokens earn the whole reserve.
  for (int count = 0; count < 20; ++count) REQUIRE(speller.feed(*simple, "x"));
  CHECK_NOTHROW(begin_string(speller, *second->start(), 2, word));
}

TEST_CASE("a choice among thousands of words needs nothing of the reserve", "[long]") {
  Speller speller("smollm2", {.reserve_work = 0});
  StructuredOutput words{.kind = StructuredOutput::Kind::choice};
  std::mt19937 random(0);
  for (int count = 0; count < 5000; ++count) {
    std::string& word = words.choices.emplace_back(8, ' ');
    for (char& letter : word) letter = static_cast<char>('a' + random() % 26);
  }
  CHECK(speller.accepts(words, words.choices.back()));
}

TEST_CASE("the cache keeps the grammars last used, and makes a slow one quick") {
  Speller speller("smollm2", {.max_cached = 2});
  GrammarCompiler& compiler = speller.compiler;
  CHECK_FALSE(compiler.compile_if_quick(regex("a")));  // The vocabulary has yet to be indexed.
  const auto first = compiler.compile(regex("a"));
  CHECK_FALSE(compiler.compile_if_quick(regex("b{20000}")));
  const auto slow = compiler.compile(regex("b{20000}"));
  CHECK(compiler.compile_if_quick(regex("b{20000}")) == slow);
  CHECK(compiler.compile(regex("a")) == first);
  CHECK(compiler.compile_if_quick(regex("c")));
  CHECK(compiler.compile(regex("a")) == first);
  CHECK_FALSE(compiler.compile_if_quick(regex("b{20000}")));
}

TEST_CASE("grammars that requests hold count against a limit, and those only cached give way") {
  Speller speller("smollm2", {.max_live_bytes = 10'000});
  auto held = speller.compiler.compile(regex("a{1000}"));
  CHECK(speller.refusal(regex("b")).find("the limit is 10000") != std::string::npos);
  held.reset();
  CHECK(speller.refusal(regex("c{1000}")).empty());
  CHECK(speller.refusal(regex("b")).empty());
}

TEST_CASE("a list of choices counts for its strings, however few nodes they make") {
  Speller speller("smollm2", {.max_live_bytes = 1000 * sizeof(std::string)});
  const auto held = speller.compiler.compile(
      {.kind = StructuredOutput::Kind::choice, .choices = std::vector<std::string>(1000, "a")});
  CHECK(speller.refusal(regex("b")).find("other requests take") != std::string::npos);
}

}  // namespace troupe::test
