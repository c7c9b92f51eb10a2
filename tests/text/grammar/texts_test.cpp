// Which texts a schema, a pattern or a list of choices takes, and which of them are refused.
#include <random>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"
#include "tests/support/catch.hpp"
#include "tests/text/grammar/pcre.hpp"
#include "tests/text/grammar/speller.hpp"

namespace troupe::test {
namespace {

std::string random_pattern(std::mt19937& random, int depth) {
  static const std::vector<std::string> atoms{
      "a", "b", "1", "→", ".", "[ab]", "[^a]", "[0-9→-]", "\\d", "\\w", "\\D", "\\x61", "\\p{L}"};
  static const std::vector<std::string> counts{"",  "",    "",      "*",    "+",
                                               "?", "{2}", "{0,2}", "{1,}", "+?"};
  std::string pattern;
  for (auto left = 1 + random() % 3; left > 0; --left) {
    const auto kind = random() % 12;
    if (kind < 3) {
      pattern += "^$|"[kind];
      continue;
    }
    if (kind == 3 && depth > 0) {
      pattern += (random() % 2 == 0 ? "(?=" : "(?!") + random_pattern(random, depth - 1) + ")";
      continue;
    }
    pattern += kind < 6 && depth > 0 ? "(" + random_pattern(random, depth - 1) + ")"
                                     : atoms[random() % atoms.size()];
    pattern += counts[random() % counts.size()];
  }
  return pattern;
}

std::vector<std::string> all_short_texts() {
  std::vector<std::string> texts{""};
  for (std::size_t shorter = 0; shorter < 1 + 4 + 16 + 64; ++shorter) {
    for (const char* character : {"a", "b", "1", "→"}) texts.push_back(texts[shorter] + character);
  }
  return texts;
}

std::string repeated(std::string_view text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

}  // namespace

TEST_CASE("a schema takes the instances that the jsonschema package takes, token by token") {
  Speller speller(GENERATE(as<std::string>(), "smollm2", "llama2"));
  const auto cases = parse_json(read_file(fixture("schemas/instances.json")));
  for (const auto& each : cases.as_array()) {
    const auto grammar = speller.compiler.compile(schema(to_json_text(each.at("schema"))));
    for (const bool is_valid : {true, false}) {
      for (const auto& text : each.at(is_valid ? "valid" : "invalid").as_array()) {
        INFO(to_json_text(each.at("name")) << ": " << text.as_string().c_str());
        CHECK(speller.accepts(*grammar, text.as_string()) == is_valid);
      }
    }
  }
}

TEST_CASE("random patterns match what PCRE2 matches, whole and as a schema's pattern", "[long]") {
  Speller speller;
  const std::vector<std::string> texts = all_short_texts();
  std::mt19937 random(1);
  for (int round = 0; round < 150; ++round) {
    const std::string pattern = random_pattern(random, 2);
    for (const bool is_whole : {true, false}) {
      const Pcre reference(pattern, is_whole ? Pcre::Match::whole : Pcre::Match::anywhere);
      const auto output = is_whole
                              ? regex(pattern)
                              : schema(R"({"maxLength": 4, "pattern": )" + quote(pattern) + "}");
      const std::string refusal = speller.refusal(output);
      const auto grammar = refusal.empty() ? speller.compiler.compile(output) : nullptr;
      std::vector<std::string> wrong;
      for (const std::string& text : texts) {
        const bool is_taken = grammar && speller.accepts(*grammar, is_whole ? text : quote(text));
        if (is_taken != reference.matches(text).value()) wrong.push_back(text);
      }
      INFO(output.source << " " << refusal);
      CAPTURE(wrong);
      CHECK(wrong.empty());
    }
  }
}

TEST_CASE("a class that dialects disagree on yields only what all of them match") {
  Speller speller;
  for (const char* pattern : {"\\w", "\\W", "[^\\w]", "[^\\W]"})
    CHECK_FALSE(speller.accepts(regex(pattern), "é"));
  CHECK(speller.accepts(regex("\\W"), "→"));
}

TEST_CASE("bounds on numbers hold to the last digit") {
  Speller speller;
  const std::vector<std::string> numbers{"-100", "-99.5", "-10", "-1.05", "-1",  "-0.001", "0",
                                         "0.0",  "0.09",  "0.1", "0.11",  "1",   "1.50",   "9",
                                         "10",   "99.99", "100", "101",   "1234"};
  for (const std::string& low : numbers) {
    for (const std::string& high : numbers) {
      if (std::stod(high) - std::stod(low) <= 1) continue;
      for (const std::string type : {"integer", "number"}) {
        const auto output = schema(fmt::format(
            R"({{"type": "{}", "exclusiveMinimum": {}, "maximum": {}}})", type, low, high));
        std::vector<std::string> wrong;
        for (const std::string& text : numbers) {
          const bool fits = std::stod(text) > std::stod(low) &&
                            std::stod(text) <= std::stod(high) &&
                            (type == "number" || text.find('.') == std::string::npos);
          if (speller.accepts(output, text) != fits) wrong.push_back(text);
        }
        INFO(output.source);
        CAPTURE(wrong);
        CHECK(wrong.empty());
      }
    }
  }
  const auto int64 = schema(R"({"type": "integer", "maximum": 9223372036854775807})");
  CHECK(speller.accepts(int64, "9223372036854775807"));
  CHECK_FALSE(speller.accepts(int64, "9223372036854775808"));
}

TEST_CASE("an escape counts as one character, and only JSON's are taken") {
  Speller speller;
  const auto two = schema(R"({"type": "string", "minLength": 2, "maxLength": 2})");
  for (const char* text : {R"("\u00e9\n")", R"("\ud83d\ude00a")", R"("😀\/")"})
    CHECK(speller.accepts(two, text));
  for (const char* text : {R"("\ud83d\ude00")", R"("\ud83da")", R"("\xa")", "\"a\n\"",
                           "\"a\xC0\x80\"", "\"a\xED\xA0\x80\""})
    CHECK_FALSE(speller.accepts(two, text));
}

TEST_CASE("white space is bounded") {
  Speller speller;
  const auto any = schema("{}");
  CHECK(speller.accepts(any, "[\n" + repeated(" ", 40) + "1\n]"));
  CHECK_FALSE(speller.accepts(any, "[\n" + repeated(" ", 41) + "1]"));
  for (const char* text : {"[\n\n1]", "[  1]", "[1 ,2]", " 1", "1\n", "{ \n}"})
    CHECK_FALSE(speller.accepts(any, text));
}

TEST_CASE("long bounds are counted exactly") {
  Speller speller;
  const auto grammar = speller.compiler.compile(schema(R"({"minLength": 300, "maxLength": 700})"));
  for (const int length : {299, 300, 700, 701})
    CHECK(speller.accepts(*grammar, '"' + repeated(" the", 200).substr(0, length) + '"') ==
          (length == 300 || length == 700));
  CHECK(speller.accepts(schema(R"({"maxItems": 1e30})"), "[1]"));
}

TEST_CASE("prefixItems holds beside the older list form of items") {
  Speller speller;
  const StructuredOutput both = schema(
      R"({"prefixItems": [{"type": "integer"}, {"type": "null"}], "items": [{"enum": [1, "a"]}]})");
  CHECK(speller.accepts(both, "[1,null]"));
  for (const char* text : {"[2,null]", R"(["a",null])", "[1,1]"})
    CHECK_FALSE(speller.accepts(both, text));
}

TEST_CASE("alternatives that overlap at every level do not multiply") {
  Speller speller;
  const auto tree = schema(R"({"anyOf": [{"const": 0},
      {"prefixItems": [{"$ref": "#"}, {"const": 1}], "minItems": 2, "maxItems": 2},
      {"prefixItems": [{"$ref": "#"}, {"const": 2}], "minItems": 2, "maxItems": 2}]})");
  CHECK(speller.accepts(tree, repeated("[", 200) + "0" + repeated(",1],2]", 100)));
  CHECK_FALSE(speller.accepts(tree, repeated("[", 200) + "0" + repeated(",1],2]", 99)));
}

TEST_CASE(
    "a tagged oneOf needs no type, and never yields a value that satisfies two of its schemas") {
  Speller speller;
  const std::string tagged = R"({"oneOf": [{"properties": {"k": {"const": "a"}}, "required": ["k"]},
                                           {"properties": {"k": {"const": "b"}}, "required": ["k"]}]})";
  const auto beside = [&](const std::string& other) {
    return schema(R"({"allOf": [)" + tagged + "," + other + "]}");
  };
  // Whatever is not an object satisfies both.
  for (const auto& output : {schema(tagged), beside(R"({"minLength": 1})"),
                             beside(R"({"type": ["string", "object"]})")}) {
    for (const char* text : {R"({"k":"a"})", R"({"k":"b"})"}) CHECK(speller.accepts(output, text));
    for (const char* text : {R"({"k":"c"})", "{}", R"("a")"})
      CHECK_FALSE(speller.accepts(output, text));
  }
  CHECK_THAT(speller.refusal(beside(R"({"enum": [1, "a"]})")), contains("no text"));
  CHECK_FALSE(speller.accepts(schema(R"({"propertyNames": )" + tagged + "}"), R"({"a":1})"));
  const auto or_null = schema(R"({"oneOf": [{"required": ["k"]}, {"type": "null"}]})");
  CHECK(speller.accepts(or_null, R"({"k":1})"));
  CHECK_FALSE(speller.accepts(or_null, "null"));
}

TEST_CASE("a way that cannot be finished is never begun") {
  Speller speller;
  const auto grammar = speller.compiler.compile(schema(R"({"properties": {
      "a": {"type": "array", "minItems": 2, "items": {"type": "integer", "minimum": 2, "maximum": 1}},
      "b": {"type": "null"}}})"));
  CHECK_FALSE(speller.feed(*grammar->start(), R"({"a)"));
  CHECK(speller.accepts(*grammar, R"({"b":null})"));
}

TEST_CASE("a choice is taken literally, and may be the start of another") {
  Speller speller;
  const StructuredOutput output{.kind = StructuredOutput::Kind::choice,
                                .choices = {"a.", "a.b", "", "日本"}};
  for (const std::string& text : output.choices) CHECK(speller.accepts(output, text));
  for (const char* text : {"a", "ab", "日"}) CHECK_FALSE(speller.accepts(output, text));
}

TEST_CASE("the text is free up to the first marker") {
  Speller speller;
  StructuredOutput output = regex("[0-9]");
  output.after = "</think>";
  for (const char* text : {"</think>1", "<think>é</thin<</think>\n\n1", "<|turn|></think>1"})
    CHECK(speller.accepts(output, text));
  for (const char* text : {"1", "</think>", "</think></think>1", "</think>\n\n\n1"})
    CHECK_FALSE(speller.accepts(output, text));
  output.after = "<|turn|>";
  CHECK(speller.accepts(output, "so<|turn|>1"));
}

TEST_CASE("a refusal names the keyword, the feature or the limit", "[long]") {
  Speller speller;
  const std::vector<std::pair<StructuredOutput, std::string>> cases{
      {schema(R"({"properties": {"a": {"contains": {}}}, "required": ["a"]})"),
       R"("contains" is not supported, at "#/properties/a")"},
      {schema(R"({"uniqueItems": true, "minItems": 2})"), "uniqueItems"},
      {schema(R"({"pattern": "(?<=a)b"})"), "lookbehind"},
      {schema(R"({"not": {"format": "date"}, "type": "string"})"), R"(must fail, at "#/not")"},
      {schema(R"({"items": {"pattern": "[b-a]"}})"), R"(at "#/items/pattern")"},
      {schema(R"({"patternProperties": {"[b-a]": {}}})"), R"(at "#/patternProperties/[b-a]")"},
      {schema(R"({"multipleOf": 0})"), "multipleOf"},
      {schema(R"({"multipleOf": 1e-30})"), "multipleOf"},
      {schema(R"({"allOf": [{"minProperties": 3}, {"minProperties": 1}], "required": ["a"]})"),
       R"(up to 2, one more than the properties named, got 3, at "#/allOf/0/minProperties")"},
      {schema(R"({"oneOf": [{"const": 1}, {"const": 1.0}]})"), "oneOf"},
      {schema(R"({"oneOf": [{"const": {"a": 1, "b": 2}}, {"const": {"b": 2, "a": 1.0}}]})"),
       "oneOf"},
      {schema(R"({"const": [1], "minItems": 2})"), "no text"},
      {schema(R"({"type": "text"})"), R"("type" must be)"},
      {schema(R"({"maxLength": -1})"), "maxLength"},
      {schema(R"({"items": 3})"), R"(at "#/items")"},
      {schema(R"({"$ref": "other.json"})"), "must point into this schema"},
      {schema(R"({"$ref": "#/$defs/none"})"), "points to nothing"},
      {schema(R"({"items": {"$id": "inner", "$ref": "#/items"}})"), "points to nothing"},
      {schema("{"), "not valid JSON"},
      {schema("false"), "no text"},
      {schema(R"({"required": ["a"], "type": "object", "properties": {"a": {"$ref": "#"}}})"),
       "no text"},
      {schema(R"({"$ref": "#"})"), "limit of 64"},
      {schema(R"({"not": {"$ref": "#"}})"), "limit of 64"},
      {schema(repeated(R"({"items":)", 70) + "{}" + repeated("}", 70)), "limit of 64"},
      {schema(R"({"minItems": 1e9})"), "limit of 1000000"},
      {schema(R"({"pattern": "a", "minLength": 1e6})"), "limit of 2000000"},
      {schema(R"({"allOf": [)" + repeated(R"({"anyOf": [{}, {}]},)", 40) + "{}]}"),
       "limit of 2000000"},
      {schema(R"({"const": 0, "$defs": {"long": {"const": [)" + repeated("1,", 50'000) +
              R"(1]}}, "anyOf": [)" + repeated(R"({"$ref": "#/$defs/long"},)", 20'000) + "{}]}"),
       "limit of 2000000"},
      {schema(R"({"type": "object", "allOf": [)" + repeated(R"({"minProperties": 0},)", 500) +
              R"({}], "oneOf": [{"required": [)" + repeated(R"("a",)", 5000) + R"("a"]}, {}]})"),
       "limit of 2000000"},
      {regex(repeated("(", 70) + repeated(")", 70)), "limit of 64"},
      {regex("((a{1000}){1000}){1000}"), "limit of 2000000"},
      {regex("(){99999999999999999999}"), "limit of 2000000"},
      {regex(".*a.{40}"), "limit of 2000000"},
      {regex("a(?=b)"), "no text"},
      {regex("(a)\\1"), "backreference"},
      {regex("a\\b"), "word boundary"},
      {regex("[b-a]"), "out of order"},
      {regex("(a"), "a ) is missing"},
      {regex("\xFF"), "the pattern is not valid UTF-8"},
      {schema(R"({"const": [1e999]})"), "no text"},
  };
  for (const auto& [output, expected] : cases) {
    const std::string refusal = speller.refusal(output);
    INFO(quote(output.source) << ": " << refusal);
    CHECK(refusal.find(expected) != std::string::npos);
  }
}

}  // namespace troupe::test
