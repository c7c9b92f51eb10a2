// Resolves the references, the alternatives and the conditions of a JSON Schema into shapes.
#pragma once

#include <cstddef>
#include <map>
#include <string_view>

#include <boost/json/fwd.hpp>

#include "text/grammar/builder.hpp"
#include "text/grammar/schema_document.hpp"
#include "text/grammar/schema_outlines.hpp"
#include "text/grammar/schema_patterns.hpp"
#include "text/grammar/shape.hpp"

namespace troupe::grammar {

/// It may leave out valid values, and never lets in another. So dropping a shape is always safe.
/// Every method may throw GrammarError, which names the keyword and its place.
class SchemaReader {
 public:
  /// `builder` keeps the budget.
  SchemaReader(Builder& builder, SchemaDocument& document, SchemaPatterns& patterns)
      : builder_(builder),
        document_(document),
        patterns_(patterns),
        outlines_(builder, document, patterns) {}

  /// The terms hold for any value that has one of these shapes, which have no duties left.
  Shapes shapes_of(const Terms& terms);

 private:
  class Violations;

  /// The cases that one shape may split into when it must fail a schema.
  static constexpr std::size_t max_cases = 32;

  Shapes narrow(Shapes shapes, const boost::json::value& schema, int depth);
  void read_own_keywords(Shape& shape, const boost::json::value& schema, int depth);
  Shapes branch(const Shapes& shapes, const boost::json::value& schema, std::string_view keyword,
                int depth);

  Shapes settle(Shape shape);
  Shapes discharge(Shape shape, const Duty& duty);
  Shapes decide(Shape shape, const boost::json::value& schema, int depth);
  void keep_first(std::size_t count, Shapes& shapes, const boost::json::value& place);
  /// Whether the property is not seen to be impossible.
  bool can_have(const Shape& shape, std::string_view name);

  /// The parts of the shapes that are sure to fail the schema. It is in schema_violations.cpp.
  Shapes exclude(Shapes shapes, const boost::json::value& schema, int depth);

  Builder& builder_;
  SchemaDocument& document_;
  SchemaPatterns& patterns_;
  SchemaOutlines outlines_;
  bool is_probing_ = false;
  std::map<Terms, bool> probed_;
};

}  // namespace troupe::grammar
