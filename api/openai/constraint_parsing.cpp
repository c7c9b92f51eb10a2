#include "api/openai/constraint_parsing.hpp"

#include <utility>

#include <boost/json/value.hpp>

#include "core/error.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

using Kind = StructuredOutput::Kind;

StructuredOutput parse_regex(const Field& field) {
  return {.kind = Kind::regex, .source = *field.string(), .field = field.path()};
}

StructuredOutput parse_choices(const Field& field) {
  StructuredOutput output{.kind = Kind::choice, .field = field.path()};
  output.choices = field.strings();
  if (output.choices.empty()) field.fail("must not be an empty list");
  return output;
}

std::optional<StructuredOutput> parse_response_format(const Field& format) {
  if (!format) return std::nullopt;
  const std::string type = *format["type"].required().string();
  if (type == "text") return std::nullopt;
  if (type == "json_object") return any_object(format);
  if (type != "json_schema") format["type"].expect(R"("text", "json_object" or "json_schema")");
  return parse_schema(format["json_schema"].required()["schema"]);
}

}  // namespace

StructuredOutput any_object(const Field& field) {
  return {.kind = Kind::json_schema, .source = R"({"type":"object"})", .field = field.path()};
}

StructuredOutput parse_schema(const Field& field) {
  const boost::json::value& schema = field.required().json();
  if (!schema.is_object() && !schema.is_string()) field.expect("a JSON schema");
  return {.kind = Kind::json_schema,
          .source = schema.is_string() ? *field.string() : to_json_text(schema),
          .field = field.path()};
}

void add_constraint(std::optional<StructuredOutput>& constraint, StructuredOutput added) {
  if (constraint) {
    throw RequestError(added.field, added.field + " cannot be used with " + constraint->field +
                                        ": a request takes one constraint");
  }
  constraint = std::move(added);
}

std::optional<StructuredOutput> parse_constraint(const Field& body) {
  const Field outputs = body["structured_outputs"].if_on();
  for (const char* name : {"grammar", "structural_tag", "whitespace_pattern"})
    outputs[name].refuse_if_on();
  for (const char* name : {"disable_any_whitespace", "disable_additional_properties"})
    outputs[name].refuse_if_true();
  std::optional<StructuredOutput> found = parse_response_format(body["response_format"]);
  const auto read = [&](const std::string& name, StructuredOutput (*parse)(const Field&)) {
    if (const Field field = outputs[name]) add_constraint(found, parse(field));
    if (const Field field = body["guided_" + name].if_on()) add_constraint(found, parse(field));
  };
  read("json", parse_schema);
  read("regex", parse_regex);
  read("choice", parse_choices);
  if (const Field flag = outputs["json_object"]; flag.boolean().value_or(false))
    add_constraint(found, any_object(flag));
  if (outputs && !found) outputs.fail("needs one of json, regex, choice and json_object");
  return found;
}

}  // namespace troupe
