// Compiles a JSON Schema.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/builder.hpp"

namespace troupe::grammar {

/// Why some values that a schema allows are never written. Each names its place in the schema.
using Omissions = std::vector<std::string>;

/// JSON texts that satisfy the schema, with their properties in its order. Where a keyword cannot
/// be enforced, the values that it speaks of are left out. Throws GrammarError for a malformed
/// schema.
NodeId texts_satisfying(Builder& builder, std::string_view schema, Omissions& omissions);

}  // namespace troupe::grammar
