// Reads the fields that constrain the text of a request's choices.
#pragma once

#include <optional>

#include "api/field.hpp"
#include "core/request.hpp"

namespace troupe {

/// From `response_format`, `structured_outputs` or vLLM's older `guided_*` fields, of which only
/// one may ask for something. Schemas and patterns are the engine's to check.
std::optional<StructuredOutput> parse_constraint(const Field& body);

}  // namespace troupe
