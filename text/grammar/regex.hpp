// Compiles a pattern.
#pragma once

#include <string_view>

#include "text/grammar/builder.hpp"
#include "text/grammar/regex_parser.hpp"

namespace troupe::grammar {

// Each gives deterministic texts, or throws GrammarError.

/// The texts that the pattern matches from start to end.
NodeId texts_matching(Builder& builder, std::string_view pattern);

/// The texts that have a match somewhere, which is what a schema's `pattern` asks for.
NodeId texts_containing(Builder& builder, std::string_view pattern, Reading reading);

}  // namespace troupe::grammar
