// Reads the fields that constrain the text of a request's choices.
#pragma once

#include <optional>

#include "api/field.hpp"
#include "core/request.hpp"

namespace troupe {

/// From `response_format`, `structured_outputs` or vLLM's older `guided_*` fields, of which only
/// one may ask for something. Schemas and patterns are the engine's to check.
std::optional<StructuredOutput> parse_constraint(const Field& body);

/// Any JSON object, as `field` asks.
StructuredOutput any_object(const Field& field);
/// A string holds the schema as JSON text.
StructuredOutput parse_schema(const Field& field);
/// Throws if there is one already.
void add_constraint(std::optional<StructuredOutput>& constraint, StructuredOutput added);

}  // namespace troupe
