// The patterns of a schema, each compiled once.
#pragma once

#include <map>
#include <string_view>
#include <utility>

#include "text/grammar/regex_parser.hpp"
#include "text/grammar/schema_document.hpp"

namespace troupe::grammar {

/// `place` is where the pattern stands in the document. No text is sure to match a pattern that is
/// not supported, and none is sure not to.
class SchemaPatterns {
 public:
  SchemaPatterns(Builder& builder, SchemaDocument& document)
      : builder_(builder), document_(document) {}

  // Both give deterministic texts, on which every validator agrees.

  NodeId matching(std::string_view pattern, const boost::json::value& place);
  NodeId not_matching(std::string_view pattern, const boost::json::value& place);

  /// Whether no text can match both of these values of `pattern`.
  bool are_apart(const boost::json::value& first, const boost::json::value& second);

  /// Python's validator does not count a match of the empty pattern against `additionalProperties`.
  static NameMatch match_of(std::string_view pattern) {
    return pattern.empty() ? NameMatch::maybe : NameMatch::yes;
  }
  NameMatch match(std::string_view name, const boost::json::key_value_pair& entry);
  Terms terms_of_property(const Shape& shape, std::string_view name);

 private:
  NodeId compile(std::string_view pattern, const boost::json::value& place, Reading reading);

  Builder& builder_;
  SchemaDocument& document_;
  std::map<std::pair<std::string_view, Reading>, NodeId> compiled_;
  std::map<std::pair<NodeId, NodeId>, bool> apart_;  ///< By the texts that do not match.
};

}  // namespace troupe::grammar
