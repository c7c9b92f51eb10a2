// The rules for the strings, numbers, booleans and nulls of a shape.
#pragma once

#include <map>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "text/grammar/json_syntax.hpp"
#include "text/grammar/schema_document.hpp"
#include "text/grammar/schema_patterns.hpp"

namespace troupe::grammar {

/// Shapes that ask the same share a rule.
class JsonScalars {
 public:
  JsonScalars(Builder& builder, JsonSyntax& syntax, SchemaDocument& document,
              SchemaPatterns& patterns)
      : builder_(builder), syntax_(syntax), document_(document), patterns_(patterns) {}

  /// The values that the shapes list share one tree, so a `oneOf` of them costs what an `enum`
  /// does.
  NodeId rule_for(std::span<const Shape> shapes);
  /// Not a rule, but the texts that a property's name of this shape may hold.
  NodeId names(const Shape& shape);

 private:
  NodeId unlisted(const Shape& shape);
  std::vector<const boost::json::value*> listed(const Shape& shape);
  bool allows_number(const Shape& shape, long double number);
  NodeId numbers(const Shape& shape);
  NodeId numbers_in(const NumberRange& range, const Shape& shape);
  NodeId strings(const Shape& shape);
  std::vector<NodeId> string_tests(const Shape& shape);
  NodeId passing(std::span<const NodeId> tests);

  Builder& builder_;
  JsonSyntax& syntax_;
  SchemaDocument& document_;
  SchemaPatterns& patterns_;
  /// By their bounds, their types, and their whole and fractional steps.
  std::map<std::tuple<long double, long double, Types, int, std::vector<double>>, NodeId> numbers_;
  /// By their tests and their lengths.
  std::map<std::tuple<std::vector<NodeId>, int, int>, NodeId> strings_;
  std::map<std::string_view, NodeId> formats_;
};

}  // namespace troupe::grammar
