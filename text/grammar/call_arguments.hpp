// Compiles a tool's schema into the arguments of a call, in a model's own syntax.
#pragma once

#include <boost/json/fwd.hpp>

#include "text/grammar/json_schema.hpp"
#include "text/syntax/syntax.hpp"

namespace troupe::grammar {

/// The texts that the syntax's reader turns into an object that satisfies the schema. Otherwise as
/// `texts_satisfying`.
NodeId arguments_satisfying(Builder& builder, const boost::json::value& schema,
                            const ArgumentSyntax& syntax, Omissions& omissions);

}  // namespace troupe::grammar
