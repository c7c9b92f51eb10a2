// Compiles a JSON Schema.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/builder.hpp"
#include "text/grammar/json_syntax.hpp"
#include "text/grammar/shape.hpp"

namespace troupe::grammar {

/// Why some values that a schema allows are never written. Each names its place in the schema.
using Omissions = std::vector<std::string>;

/// JSON texts that satisfy the schema, with their properties in its order. Where a keyword cannot
/// be enforced, the values that it speaks of are left out. Throws GrammarError for a malformed
/// schema.
NodeId texts_satisfying(Builder& builder, std::string_view schema, Omissions& omissions);

/// Builds the rule for the values of which some terms hold.
using SchemaRules = std::function<NodeId(const Terms&)>;
/// The same for the value of a property. There is no name if the schema does not list it.
using PropertyRules = std::function<NodeId(const Terms&, std::optional<std::string_view> name)>;

/// For terms about the parts of `root`, in a spelling that need not be JSON's. If there are
/// `properties`, they build what is inside an object. All the references must outlive the result.
SchemaRules schema_rules(Builder& builder, const boost::json::value& root, JsonSyntax& syntax,
                         Omissions& omissions, PropertyRules properties = {});

}  // namespace troupe::grammar
