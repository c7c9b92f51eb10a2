// The keywords that real schemas use beyond the plain ones, and what is left out where one of them
// cannot be enforced.
#include <cmath>
#include <initializer_list>
#include <string>
#include <vector>

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "core/support/json.hpp"
#include "tests/support/catch.hpp"
#include "tests/text/grammar/speller.hpp"

namespace troupe::test {
namespace {

using Texts = std::initializer_list<std::string_view>;

void check_texts(Speller& speller, const std::string& source, Texts taken, Texts refused) {
  INFO(quote(source));
  const auto grammar = speller.compiler.compile(schema(source));
  for (const Texts& texts : {taken, refused}) {
    for (const std::string_view text : texts) {
      INFO(text);
      CHECK(speller.accepts(*grammar, text) == (texts.begin() == taken.begin()));
    }
  }
}

/// `form` has a {0} for the number.
std::string numbered(std::string_view form, int count) {
  std::vector<std::string> parts;
  parts.reserve(count);
  for (int number = 0; number < count; ++number)
    parts.push_back(fmt::format(fmt::runtime(form), number));
  return fmt::to_string(fmt::join(parts, ","));
}

}  // namespace

TEST_CASE("the patterns of Zod's email and Pydantic's Decimal are enforced") {
  Speller speller;
  const std::string email = R"(^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@)"
                            R"(([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$)";
  check_texts(
      speller,
      R"({"format": "email", "pattern": )" + to_json_text(boost::json::string_view(email)) + "}",
      {R"("a.b@example.org")"}, {R"(".a@example.org")", R"("a..b@example.org")"});
  check_texts(speller, R"({"pattern": "^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"})",
              {R"("-1.50")", R"(".5")"}, {R"("")", R"("-.")", R"("1.2.3")"});
}

TEST_CASE("what must not match is avoided in both dialects") {
  Speller speller;
  // In Python, é is a word character, $ matches before a last newline, and a dot matches \r.
  check_texts(speller, R"({"pattern": "^(?!\\w)."})", {R"("→")"}, {R"("é")", R"("a")"});
  check_texts(speller, R"({"type": "string", "not": {"pattern": "^a.?$"}})", {R"("abc")"},
              {R"("ab")", R"("ab\n")", R"("a\r")"});
  check_texts(speller,
              R"({"properties": {"é": {}}, "additionalProperties": false,
                  "patternProperties": {"^\\w$": {"type": "null"}}})",
              {R"({"é":null,"a":null})"}, {R"({"é":1})", R"({"ü":null})"});
}

TEST_CASE("a length beside a pattern is counted, and leaves room to finish") {
  Speller speller;
  const std::string source = R"({"pattern": "^[a-z\\n]*@[0-9]{40}$", "maxLength": 300})";
  const auto with = [](std::size_t letters) { return R"("\n)" + std::string(letters, 'a'); };
  const std::string ending = "@" + std::string(40, '1') + '"';
  check_texts(speller, source, {with(258) + ending}, {with(259) + ending});
  CHECK_FALSE(speller.feed(*speller.compiler.compile(schema(source))->start(), with(259)));
  check_texts(speller, R"({"format": "uri", "maxLength": 1e9})", {R"("a:b")"}, {R"("b")"});
}

TEST_CASE("a fractional multiple is one both in decimal and by dividing doubles", "[long]") {
  Speller speller;
  const int cents = GENERATE(1, 5, 10, 25, 30, 150);
  const double step = cents / 100.0;
  const auto grammar =
      speller.compiler.compile(schema(fmt::format(R"({{"multipleOf": {}}})", step)));
  for (const std::int64_t first : {0LL, 1900LL, 102'300LL, 123'456'700LL, 9'000'000'000'000LL}) {
    int num_taken = 0;
    for (std::int64_t amount = first; amount < first + 310; ++amount) {
      const std::string text =
          fmt::format("{}{}.{:02}", amount % 3 == 0 ? "-" : "", amount / 100, amount % 100);
      const double quotient = std::stod(text) / step;
      const bool is_taken = speller.accepts(*grammar, text);
      num_taken += is_taken ? 1 : 0;
      INFO(text << " by " << step);
      if (is_taken) CHECK((amount % cents == 0 && quotient == std::floor(quotient)));
      if (amount < 100)
        CHECK(is_taken == (amount % cents == 0 && quotient == std::floor(quotient)));
    }
    CHECK(num_taken >= 310 / cents / 2);
  }
}

TEST_CASE("a number that must not be an integer is not one as a double either") {
  Speller speller;
  check_texts(speller, R"({"oneOf": [{"type": "number"}, {"type": "integer"}]})", {"1.5", "-0.001"},
              {"1", "1.0", "1.5e1", "0.99999999999999999999"});
  check_texts(speller, R"({"type": "number", "not": {"const": 2}})", {"1", "2.5"},
              {"2", "2.0", "2.00000000000000000001"});
}

TEST_CASE("an unknown format is an annotation, and the standard ones are enforced") {
  Speller speller;
  check_texts(speller, R"({"type": ["integer", "string"], "format": "int64"})", {"1", R"("a")"},
              {"1.5"});
  check_texts(speller, R"({"type": "string", "format": "colour"})", {R"("a b")"}, {"1"});
  check_texts(speller, R"({"format": "byte"})", {R"("YQ==")"}, {R"("YQ")", R"("a b=")"});
  check_texts(speller, R"({"format": "uri"})",
              {R"("s3://bucket/key")", R"("urn:isbn:0451450523")", R"("mailto:a@b.org")",
               R"("file:///etc/hosts")", R"("postgres://u:p@10.0.0.1:5432/db?a=%20#b")"},
              {R"("/path")", R"("http://a b")", R"("http:")", R"("a:%2")"});
  check_texts(speller, R"({"format": "uri-reference"})",
              {R"("")", R"("../a?b#c")", R"("//host/a")", R"("https://a.org")"},
              {R"("a b")", R"(":a")", R"("#a#b")"});
  check_texts(speller, R"({"format": "json-pointer"})", {R"("/a~1b/0")"}, {R"("a")", R"("/~")"});
  check_texts(speller, R"({"format": "regex"})", {R"("^(a|[0-9]+)\\.$")"}, {R"("(a")", R"("*")"});
}

TEST_CASE("long lists of alternatives cost in proportion to their length", "[long]") {
  Speller speller("smollm2", {.max_work = 500'000});
  check_texts(speller,
              R"({"oneOf": [)" + numbered(R"({{"const": "v{0}", "title": "V {0}"}})", 1500) +
                  R"(, {"const": "v7"}]})",
              {R"("v0")", R"("v1499")"}, {R"("v1500")", R"("v7")"});
  check_texts(
      speller,
      R"({"oneOf": [)" +
          numbered(R"({{"properties": {{"k": {{"const": {0}}}}}, "required": ["k"]}})", 1000) +
          "]}",
      {R"({"k":0})", R"({"k":999})"}, {R"({"k":1000})", "{}"});
  check_texts(
      speller,
      R"({"oneOf": [)" +
          numbered(
              R"({{"properties": {{"k": {{"pattern": "^{0}$"}}, "v{0}": {{}}}}, "required": ["k"], "additionalProperties": false}})",
              30) +
          "]}",
      {R"({"k":"1"})", R"({"k":"29","v29":1})"}, {R"({"k":"1","v2":1})"});
  check_texts(
      speller,
      R"({"required": ["k"], "properties": {"k": {"type": "integer"}}, "allOf": [)" +
          numbered(
              R"({{"if": {{"properties": {{"k": {{"const": {0}}}}}}}, "then": {{"required": ["v{0}"]}}}})",
              30) +
          "]}",
      {R"({"k":0,"v0":1})", R"({"k":29,"v29":1})", R"({"k":30})"},
      {R"({"k":29})", R"({"k":0,"v1":1})"});
  check_texts(speller,
              R"({"properties": {)" + numbered(R"("a{0}": {{}}, "b{0}": {{}})", 100) +
                  R"(}, "dependentRequired": {)" + numbered(R"("a{0}": ["b{0}"])", 100) + "}}",
              {R"({"a0":1,"b0":1,"b5":1,"a99":1,"b99":1})"}, {R"({"a0":1,"b0":1,"a99":1})"});
}

TEST_CASE("patterns for names that overlap in every combination do not multiply", "[long]") {
  Speller speller;
  check_texts(speller,
              R"({"patternProperties": {)" + numbered(R"("k{0}_": {{"const": {0}}})", 12) + "}}",
              {R"({"k11_":11,"ak0_":0})"}, {R"({"k1_":0})", R"({"k0_k1_":0})"});
}

TEST_CASE("unique items come in any order from a short list, and in order from a long one") {
  Speller speller;
  const auto unique = [](int count) {
    return R"({"uniqueItems": true, "items": {"enum": [)" + numbered("{0}", count) + ", 1.0]}}";
  };
  check_texts(speller, unique(12), {"[]", "[11,0,5]"}, {"[1,2,1]", "[1,1.0]"});
  check_texts(speller, unique(200), {"[]", "[0,9,10,199]"}, {"[1,1]", "[10,9]"});
}

TEST_CASE("under a $schema, one unlisted scalar may follow the last listed property") {
  Speller speller;
  const std::string draft = R"({"$schema": "http://json-schema.org/draft-07/schema#", )";
  const std::string listed =
      R"("properties": {"a": {"type": "null"}, "b": {"const": 1}, "c": false})";
  check_texts(speller, "{" + listed + "}", {R"({"b":1})"}, {R"({"b":1,"x":2})"});
  check_texts(speller, draft + listed + "}",
              {"{}", R"({"b":1})", R"({"b":1,"x":2})", R"({"a":null,"b":1, "ab":"c"})"},
              {R"({"x":2})", R"({"a":null,"x":2})", R"({"b":1,"a":2})", R"({"b":1,"c":2})",
               R"({"b":1,"\u0061":2})", R"({"b":1,})", R"({"b":1,"x":2,"x":3})",
               R"({"b":1,"x":2,"y":3})", R"({"b":1,"x":[]})", R"({"b":1,"x":{}})"});
  check_texts(speller, draft + R"("properties": {}})", {"{}"}, {R"({"x":1})"});
  check_texts(speller, draft + R"("properties": {"b": {"const": 1}}, "required": ["b"]})",
              {R"({"b":1})"}, {R"({"b":1,"x":2})"});
  for (const char* bar : {R"("additionalProperties": false)", R"("maxProperties": 1)",
                          R"("propertyNames": {"enum": ["b"]})", R"("not": {"required": ["x"]})",
                          R"("patternProperties": {"^x": false})",
                          R"("allOf": [{"properties": {"b": {}}, "additionalProperties": false}])"})
    check_texts(speller, draft + listed + ", " + bar + "}", {R"({"b":1})"}, {R"({"b":1,"x":2})"});
}

TEST_CASE("references follow ids and anchors") {
  Speller speller;
  check_texts(speller, R"({"$id": "https://a.test/dir/root.json",
      "prefixItems": [{"$ref": "inner.json"}, {"$ref": "#flag"}, {"$ref": "/dir/root.json#/$defs/n"}],
      "$defs": {"n": {"const": 1}, "f": {"$anchor": "flag", "type": "boolean"},
                "i": {"$id": "../dir/inner.json", "$ref": "#/$defs/n", "$defs": {"n": {"const": 2}}}}})",
              {"[2,true,1]"}, {"[1]", "[2,1]", "[2,true,2]"});
}

TEST_CASE("a value fails a schema only by a keyword that the schema's draft reads") {
  Speller speller;
  const std::string rest = R"("type": "integer", "definitions": {"small": {"maximum": 5}},
                              "not": {"$ref": "#/definitions/small", "minimum": 3}})";
  check_texts(speller, "{" + rest, {"2", "6"}, {"3"});
  check_texts(speller, R"({"$schema": "http://json-schema.org/draft-07/schema#", )" + rest, {"6"},
              {"2", "3"});
}

TEST_CASE("before draft 2020, items holds for the prefixItems too") {
  Speller speller;
  check_texts(speller, R"({"$schema": "http://json-schema.org/draft-07/schema#",
                           "prefixItems": [{"minimum": 1}], "items": {"maximum": 5}})",
              {"[1,0]"}, {"[6]"});
}

TEST_CASE("work that is the product of two of a schema's sizes is charged in full") {
  Speller speller("smollm2", {.max_work = 500'000});
  const std::string source = GENERATE(
      R"({"$id": ")" + numbered("a{0}/", 2000) +
          R"(", "$ref": "#n", "$defs": {"n": {"$anchor": "n"}},
          "x": [)" +
          numbered(R"({{"$id": "/x{0}"}})", 2000) + "]}",
      R"({"not": {"anyOf": [)" + numbered(R"({{"$ref": "#/d", "title": "{0}"}})", 1000) +
          R"(]}, "d": {"dependentSchemas": {)" + numbered(R"("k{0}": true)", 2000) + "}}}");
  CHECK_THROWS_WITH(speller.compiler.compile(schema(source)), contains("too complex"));
}

TEST_CASE("what cannot be enforced is never written, and is reported once") {
  Speller speller;
  std::vector<std::string> warnings;
  GrammarCompiler compiler(speller.tokenizer, speller.tokenizer->size(), {},
                           [&](std::string_view message) { warnings.emplace_back(message); });
  const auto output = schema(R"({"additionalProperties": true, "properties": {
      "a": {"type": ["array", "null"], "contains": {"const": 1}}, "b": {"$ref": "other.json"},
      "c": {"uniqueItems": true, "items": {"type": "string"}}}})");
  const auto grammar = compiler.compile(output);
  CHECK(speller.accepts(*grammar, R"({"a":null,"c":["x"],"d":1})"));
  for (const char* text : {R"({"a":[])", R"({"b":)", R"({"c":["x",)"})
    CHECK_FALSE(speller.feed(*grammar->start(), text));
  compiler.compile(output);
  compiler.compile(schema(R"({"anyOf": [{"not": {}}, {"type": "null"}]})"));
  REQUIRE(warnings.size() == 1);
  for (const char* place : {"#/properties/a", "#/properties/b", "#/properties/c/uniqueItems"})
    CHECK_THAT(warnings[0], contains(place));
}

}  // namespace troupe::test
