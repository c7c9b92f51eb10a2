// A quick look at schemas, which shows that most alternatives have no value in common.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/schema_document.hpp"
#include "text/grammar/schema_patterns.hpp"

namespace troupe::grammar {

/// The outline of a schema is a shape that every value which satisfies it has, in its types, its
/// listed values, its patterns, and its required and declared properties.
class SchemaOutlines {
 public:
  SchemaOutlines(Builder& builder, SchemaDocument& document, SchemaPatterns& patterns)
      : builder_(builder), document_(document), patterns_(patterns) {}

  const Shape& of(const boost::json::value& schema, int depth);
  /// What its own keywords say, as far as its draft has them.
  const Shape& own_keywords(const boost::json::value& schema);

  /// The types of the values that may have both shapes. It keeps a type where it cannot tell.
  Types overlap(const Shape& first, const Shape& second, int levels = 2);

  /// The places of the alternatives that a value of the shape may satisfy. Listed values and tags
  /// are looked up, so a long list of them is not compared pair by pair.
  std::vector<std::size_t> candidates(const Shape& shape, const boost::json::array& alternatives,
                                      int depth);

 private:
  struct Lookup {
    std::map<std::string_view, std::vector<std::size_t>> listed;  ///< By the key of a value.
    std::vector<std::size_t> unlisted;
  };
  struct Index {
    Lookup by_value;
    std::optional<std::string_view> tag;
    Lookup by_tag;
  };

  void add(Shape& outline, const boost::json::value& schema, int depth);
  void apply_known(const boost::json::value& schema, Shape& shape);
  std::vector<const Shape*> of_property(const Shape& shape, std::string_view name);
  const Values* values_of_property(const Shape& shape, std::string_view name);
  bool differ_in_a_property(const Shape& first, const Shape& second, int levels);
  const Index& index_of(const boost::json::array& alternatives, int depth);

  Builder& builder_;
  SchemaDocument& document_;
  SchemaPatterns& patterns_;
  std::map<const boost::json::value*, Shape> outlines_;
  std::map<const boost::json::value*, Shape> own_keywords_;
  std::map<const boost::json::array*, Index> indices_;
};

}  // namespace troupe::grammar
