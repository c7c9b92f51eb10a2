// How JSON spells white space, strings and given values.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/fwd.hpp>

#include "text/grammar/builder.hpp"

namespace troupe::grammar {

/// Each method builds its piece in front of `next`. Other syntaxes override some of the pieces.
class JsonSyntax {
 public:
  explicit JsonSyntax(Builder& builder) : builder_(builder) {}
  virtual ~JsonSyntax() = default;

  /// A rule for a space, or a new line with its indent.
  NodeId white_space();
  /// That, or nothing. Two gaps must not meet.
  NodeId gap(NodeId next);
  virtual NodeId comma(NodeId next) { return builder_.character(',', gap(next)); }
  virtual NodeId colon(NodeId next);
  /// A bracket or a brace.
  virtual NodeId open(char bracket, NodeId members, NodeId if_empty);
  virtual NodeId close(char bracket, NodeId next) { return gap(builder_.character(bracket, next)); }

  /// Any string of that many characters, with any escapes.
  virtual NodeId any_string(Bounds length, NodeId next);
  /// The strings that hold one of `texts`, with only what must be escaped escaped.
  NodeId string_of(NodeId texts, NodeId next);
  /// A rule for those of up to `max_length` characters, which are counted as they are written.
  NodeId short_string_of(NodeId texts, int max_length);
  /// With the colon after it.
  virtual NodeId name(std::string_view name, NodeId next);
  /// One of `texts`, or any name. The colon is left to `next`.
  virtual NodeId other_name(std::optional<NodeId> texts, NodeId next);
  virtual NodeId value(const boost::json::value& value, NodeId next);
  /// A rule for these numbers, booleans and nulls, which are given as JSON.
  virtual NodeId scalars(std::vector<std::string> texts);

 protected:
  /// How to write one character of a set.
  struct Spelling {
    int unescaped = 0;           ///< A set in the builder.
    NodeId escaped = fail_node;  ///< A rule.
  };

  Builder& builder() const { return builder_; }

 private:
  virtual NodeId open_string(NodeId next) { return builder_.character('"', next); }
  virtual NodeId close_string(NodeId next) { return builder_.character('"', next); }
  virtual NodeId writable_among(NodeId texts) { return texts; }
  virtual Spelling spelling_of(int set);
  NodeId spell(Spelling spelling, NodeId next);

  Builder& builder_;
  NodeId white_space_ = fail_node;  ///< Until it is first needed, as is the next.
  NodeId any_escape_ = fail_node;
  std::map<int, Spelling> spellings_;
};

}  // namespace troupe::grammar
