#include "tests/support/catch.hpp"
#include "tests/text/grammar/speller.hpp"

namespace troupe::test {
namespace {

/// "refused" if `drafted` cannot follow `written`.
std::string forced_in(Speller& speller, const StructuredOutput& output, std::string_view written,
                      std::string_view drafted = "") {
  const auto grammar = speller.compiler.compile(output);
  const auto state = grammar->start();
  REQUIRE(speller.feed(*state, written));
  const std::vector<std::uint32_t> mask = speller.mask_of(*state);
  const auto tokens =
      state->forced_after(speller.tokenizer->encode(drafted, {.add_special_tokens = false}));
  CHECK(speller.mask_of(*state) == mask);
  if (!tokens) return "refused";
  std::string text;
  for (const TokenId token : *tokens) text += speller.tokenizer->token_bytes(token);
  return text;
}

}  // namespace

TEST_CASE("a grammar tells the text that it forces, after drafts too, and stays where it is") {
  Speller speller;
  const StructuredOutput person = schema(R"({"type": "object", "additionalProperties": false,
      "properties": {"first_name": {"type": "string"}, "größe": {"enum": ["tall", "tiny"]}},
      "required": ["first_name", "größe"]})");
  CHECK(forced_in(speller, person, "{").empty());
  CHECK(forced_in(speller, person, R"({")") == R"(first_name":)");
  CHECK(forced_in(speller, person, R"({"first_name":"A)").empty());
  CHECK(forced_in(speller, person, R"({"first_name":"A)", R"(", ")") == R"(größe":)");
  CHECK(forced_in(speller, person, R"({"first_name":"A","größe":"ta)") == R"(ll")");
  CHECK(forced_in(speller, person, R"({")", "last") == "refused");
  // Both letters start with the same byte, and the text may end after the second x.
  CHECK(forced_in(speller, regex("ab[éè]"), "a") == "b");
  CHECK(forced_in(speller, regex("ax{2,9}"), "a") == "xx");
}

TEST_CASE("all the looks ahead between two tokens share one small budget") {
  Speller speller;
  // Each of many alternatives has to be followed through every x.
  std::string alternatives = R"({"const": 0})";
  for (int count = 0; count < 200; ++count)
    alternatives += R"(, {"type": "string", "pattern": "^x{60})" + std::to_string(count) + R"($"})";
  const auto grammar = speller.compiler.compile(schema(R"({"anyOf": [)" + alternatives + "]}"));
  const auto state = grammar->start();
  const auto forced_bytes = [&] {
    return speller.tokenizer->decode(state->forced_after({}).value()).size();
  };
  state->advance(speller.tokenizer->find("\"").value());
  const std::size_t first = forced_bytes();
  REQUIRE((first > 0 && first < 55));
  for (int look = 0; look < 15; ++look) CHECK(forced_bytes() == first);
  state->advance(speller.tokenizer->find("x").value());
  CHECK(forced_bytes() > first);
}

TEST_CASE("forced text has no space before it, though the tokenizer puts one before a text") {
  Speller speller("llama2");
  CHECK(forced_in(speller, regex("a[bc]then"), "ab") == "then");
}

}  // namespace troupe::test
