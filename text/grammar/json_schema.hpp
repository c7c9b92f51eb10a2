// Compiles a JSON Schema.
#pragma once

#include <string_view>

#include "text/grammar/builder.hpp"

namespace troupe::grammar {

/// JSON texts that satisfy the schema, with their properties in its order. Throws GrammarError.
NodeId texts_satisfying(Builder& builder, std::string_view schema);

}  // namespace troupe::grammar
