// Resolves the references and the alternatives of a JSON Schema into shapes.
#pragma once

#include <string_view>
#include <vector>

#include <boost/json/fwd.hpp>

#include "text/grammar/builder.hpp"
#include "text/grammar/shape.hpp"

namespace troupe::grammar {

class SchemaReader {
 public:
  /// `builder` keeps the budget.
  SchemaReader(Builder& builder, const boost::json::value& root) : builder_(builder), root_(root) {}

  /// A value that has one of these shapes satisfies all the schemas. Throws GrammarError, which
  /// names the keyword and its place.
  std::vector<Shape> shapes_of(const Schemas& schemas);

  /// Throws a GrammarError that points to `place`, which is a part of the root.
  [[noreturn]] void fail(const boost::json::value& place, std::string_view fault) const;

 private:
  using Shapes = std::vector<Shape>;

  Shapes narrow(Shapes shapes, const boost::json::value& schema, int depth);
  Shapes branch(const Shapes& shapes, const boost::json::value& schema, std::string_view keyword,
                int depth);
  const boost::json::array& list(const boost::json::value& schema, std::string_view keyword) const;
  const boost::json::value& target_of(const boost::json::value& schema);

  bool keep_apart(Shapes& first, Shapes& second);
  Types overlap(const Shape& first, const Shape& second);
  bool differ_in_a_property(const Shape& first, const Shape& second);
  bool are_apart(const Shapes& first, const Shapes& second);

  Builder& builder_;
  const boost::json::value& root_;
  bool is_comparing_properties_ = false;
  bool has_followed_reference_ = false;
  const boost::json::value* rebased_ = nullptr;  ///< An inner schema with an `$id` of its own.
};

}  // namespace troupe::grammar
