// Builds a syntax's markers, and the free text between them.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "text/grammar/builder.hpp"

namespace troupe::grammar {

/// As `Builder::literal`, but the special tokens of the syntax may spell it.
NodeId marker(Builder& builder, std::string_view text, NodeId next);

/// A pattern of syntax.hpp, without `$name`. Its white space is as written, or left out. If there
/// is a rule `any_space`, that takes the place of a single space, except after a colon.
NodeId marker_pattern(Builder& builder, std::string_view pattern, NodeId next,
                      NodeId any_space = fail_node);

/// A way out of free text. Its marker is valid UTF-8, and not empty.
struct Exit {
  std::string marker;
  NodeId next = fail_node;
};

/// Any text, up to where one of the markers first appears in it.
NodeId free_until(Builder& builder, std::span<const Exit> exits, bool may_end);

}  // namespace troupe::grammar
