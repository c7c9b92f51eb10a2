// How JSON spells white space, strings and given values.
#pragma once

#include <map>
#include <string_view>

#include <boost/json/fwd.hpp>

#include "text/grammar/builder.hpp"

namespace troupe::grammar {

/// Each method builds its piece in front of `next`.
class JsonSyntax {
 public:
  explicit JsonSyntax(Builder& builder);

  /// Nothing, a space, or a new line with its indent. Two gaps must not meet.
  NodeId gap(NodeId next);
  NodeId comma(NodeId next) { return builder_.character(',', gap(next)); }
  NodeId colon(NodeId next);
  /// A bracket or a brace.
  NodeId open(char bracket, NodeId members, NodeId if_empty);
  NodeId close(char bracket, NodeId next) { return gap(builder_.character(bracket, next)); }

  /// Any string of that many characters, with any escapes.
  NodeId any_string(Bounds length, NodeId next);
  /// The strings that hold one of `texts`, with only what must be escaped escaped.
  NodeId string_of(NodeId texts, NodeId next);
  /// A rule for those of up to `max_length` characters, which are counted as they are written.
  NodeId short_string_of(NodeId texts, int max_length);
  NodeId name(std::string_view name, NodeId next);
  NodeId value(const boost::json::value& value, NodeId next);

 private:
  /// How to write one character of a set.
  struct Spelling {
    int unescaped = 0;           ///< A set in the builder.
    NodeId escaped = fail_node;  ///< A rule.
  };

  Spelling spelling_of(int set);
  NodeId spell(Spelling spelling, NodeId next);

  Builder& builder_;
  NodeId white_space_;
  NodeId any_escape_;
  std::map<int, Spelling> spellings_;
};

}  // namespace troupe::grammar
