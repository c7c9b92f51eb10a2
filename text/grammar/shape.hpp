// What some schemas ask of one JSON value, once their references and alternatives are resolved.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/fwd.hpp>

#include "text/grammar/json_numbers.hpp"
#include "text/grammar/network.hpp"

namespace troupe::grammar {

/// Schemas that all apply to one value. With none, any value will do.
using Schemas = std::vector<const boost::json::value*>;

/// A set of these bits. JSON Schema's `number` is `integer | fraction`.
using Types = unsigned;
namespace type {
inline constexpr Types null = 1;
inline constexpr Types boolean = 2;
inline constexpr Types integer = 4;
inline constexpr Types fraction = 8;
inline constexpr Types string = 16;
inline constexpr Types array = 32;
inline constexpr Types object = 64;
inline constexpr Types number = integer | fraction;
inline constexpr Types any = 127;
}  // namespace type

Types type_of(const boost::json::value& value);
long double number_of(const boost::json::value& number);

/// It points into the schema's document.
struct Shape {
  /// Adds the keywords of a schema, but for `$ref`, `allOf`, `anyOf` and `oneOf`. Throws
  /// GrammarError, which names the keyword.
  void narrow(const boost::json::object& schema);

  /// Those of `types` that a text may have.
  Types written_types() const;
  /// The work of a copy.
  std::int64_t weight() const;
  Schemas schemas_of_item(std::size_t index) const;
  /// Without a name, those of any property that is not declared. A name is taken to match
  /// `name_pattern`.
  Schemas schemas_of_property(std::optional<std::string_view> name) const;
  /// The values of a keyword for arrays or objects.
  std::vector<const boost::json::value*> values_of(std::string_view keyword) const;

  Types types = type::any;
  Types described = 0;  ///< Those that a keyword other than `type` speaks of.
  /// A value of another type might satisfy two schemas of a `oneOf`.
  Types writable = type::any;
  /// From `enum` and `const`. Equal numbers have the same key.
  std::optional<std::map<std::string, const boost::json::value*>> values;

  NumberRange range;
  std::optional<int> multiple_of;

  Bounds length;
  std::vector<const boost::json::value*> patterns;  ///< Strings, as are the formats.
  std::vector<const boost::json::value*> formats;

  Bounds num_items;
  std::size_t num_prefix_items = 0;

  Bounds num_properties;
  std::vector<std::string_view> declared;  ///< In the order of `properties`. They may repeat.
  std::vector<std::string_view> required;
  Schemas property_names;
  std::optional<std::string_view> name_pattern;  ///< From `patternProperties`.
  bool lists_properties = false;
  bool mentions_additional_properties = false;

  /// The schemas with keywords for arrays or objects.
  std::vector<const boost::json::object*> containers;
};

}  // namespace troupe::grammar
