// Parses a template into its statements.
#pragma once

#include <string_view>

#include "text/jinja/syntax.hpp"

namespace troupe::jinja {

/// Throws TemplateError with the line of a syntax error or of an unsupported construct. Blocks
/// and brackets may be `max_nesting` deep.
syntax::Body parse(std::string_view source, int max_nesting);

}  // namespace troupe::jinja
