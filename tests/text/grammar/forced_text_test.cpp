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

TEST_CASE("forced text has no space before it, though the tokenizer puts one before a text") {
  Speller speller("llama2");
  CHECK(forced_in(speller, regex("a[bc]then"), "ab") == "then");
}

}  // namespace troupe::test
