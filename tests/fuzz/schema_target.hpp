// Schemas and patterns: whatever a compiled one lets a model write satisfies it.
#pragma once

#include "tests/fuzz/grammar_walk.hpp"
#include "tests/fuzz/schema_validator.hpp"
#include "tests/fuzz/target.hpp"

namespace troupe::fuzz {

/// An input that starts with a brace is a schema, and any other a pattern.
inline bool check_schema(std::string_view input) try {
  const bool is_schema = input.starts_with('{');
  const auto grammar =
      speller().compiler.compile((is_schema ? test::schema : test::regex)(std::string(input)));
  Random random(input);
  for (int round = 0; round < 2; ++round) {
    const std::optional<std::string> text = walk(*grammar, random);
    if (!text) continue;
    if (is_schema) {
      const json::value value = parse_json(*text, max_written_depth);
      require(SchemaValidator(parse_json(input)).accepts(value), "breaks the schema", *text);
    } else {
      require(has_match(input, *text, Match::whole), "does not match", *text);
    }
  }
  return true;
} catch (const RequestError& error) {
  return check_refusal(error);
} catch (const Unsure&) {
  return true;
}

inline Target schema_target() {
  Target target{
      .check = check_schema,
      .seeds =
          {R"([A-Z]{2}-\d+)", R"(^(?:ab|c*){1,3}?[^\s\-x-z]$)", R"((?P<n>\w\W?)+\.\x41\u00e9)",
           R"(\p{Lu}\P{L}|.{2,}\ud83d\ude00|[\b\0]\Z)", R"((?=.*1)((?!ab)[ab1]){2,9})",
           R"({"allOf": [{"patternProperties": {"^a": {"type": "null"}}}, {"maxProperties": 2}]})",
           R"({"oneOf": [{"properties": {"a": {"const": 1}}, "required": ["a"]},
                         {"properties": {"a": {"const": 2}}, "required": ["a"]}]})",
           R"({"items": [{"const": [1.5, {"a": null}]}], "additionalItems": {"$ref": "#"}})"},
      .words = split_words(R"(type enum const anyOf oneOf allOf $ref $defs $id # #/$defs/a #/items a
          discriminator propertyName properties required additionalProperties propertyNames items
          patternProperties minProperties maxProperties prefixItems additionalItems minItems maxItems
          minLength maxLength pattern format minimum maximum exclusiveMinimum exclusiveMaximum
          multipleOf null boolean integer number string array object date ipv4 uuid path 1e999
          not if then else uniqueItems dependencies dependentRequired dependentSchemas 0.01 (?= (?!
          ( (?: ) [ [^ ] - | * + ? {2} {0,3} {1,} ^ $ . \d \D \s \S \w \W \n \A \p{N} \u0100 \\)")};
  const json::value cases = json_fixture("schemas/instances.json");
  for (const json::value& entry : cases.as_array())
    target.seeds.push_back(to_json_text(entry.at("schema")));
  return target;
}

}  // namespace troupe::fuzz
