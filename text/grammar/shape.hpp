// What some schemas ask of one JSON value, once their references and alternatives are resolved.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/json/fwd.hpp>

#include "text/grammar/json_numbers.hpp"
#include "text/grammar/network.hpp"

namespace troupe::grammar {

/// One thing that must hold for a value.
struct Term {
  enum class Relation : std::uint8_t { satisfies, violates, equals };

  const boost::json::value* operand = nullptr;  ///< A schema, or the value to equal.
  Relation relation = Relation::satisfies;

  auto operator<=>(const Term&) const = default;
};

/// They all hold. With none, any value will do.
using Terms = std::vector<Term>;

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

/// Of a length or a count. No context is long enough for more.
inline constexpr int max_lower_bound = 1'000'000;

Types type_of(const boost::json::value& value);
long double number_of(const boost::json::value& number);

/// By a key that values share if JSON Schema holds them equal.
using Values = std::map<std::string, const boost::json::value*>;
std::string key_of_value(const boost::json::value& value);

/// Whether a name matches a pattern. It is `maybe` where validators may disagree.
enum class NameMatch : std::uint8_t { no, maybe, yes };
/// It is given an entry of `patternProperties`.
using NameMatcher = std::function<NameMatch(const boost::json::key_value_pair&)>;

/// A keyword that is applied last, when all else is known of the shape and most of its cases can
/// be ruled out.
struct Duty {
  enum class Kind : std::uint8_t {
    violate,     ///< `schema` must fail.
    only_one,    ///< All of the list `schema` must fail, but for the one at `chosen`.
    condition,   ///< `schema` has an `if`.
    dependency,  ///< `schema` must hold if the object has `name`.
  };

  Kind kind = Kind::violate;
  const boost::json::value* schema = nullptr;
  int depth = 0;
  std::size_t chosen = 0;
  std::string_view name;
};

/// It points into the schema's document.
struct Shape {
  /// An `unevaluatedProperties`, with the span of `containers` whose properties it passes over.
  struct Scope {
    const boost::json::value* schema = nullptr;
    std::size_t first = 0;
    std::optional<std::size_t> end;
  };

  /// Adds the keywords of a schema that apply no other schema to the same value. Throws
  /// GrammarError, which names the keyword.
  void narrow(const boost::json::object& schema);
  void keep_values(std::span<const boost::json::value> listed);
  /// Takes out the types for which the bounds or the lists contradict each other.
  void drop_empty_types();

  /// Those of `types` that a text may have.
  Types written_types() const;
  /// The work of a copy.
  std::int64_t weight() const;
  bool requires_property(std::string_view name) const;
  Terms terms_of_item(std::size_t index) const;
  /// Without a name, those of a property that is not declared.
  Terms terms_of_property(std::optional<std::string_view> name, const NameMatcher& match) const;
  /// The values of a keyword for arrays or objects.
  std::vector<const boost::json::value*> values_of(std::string_view keyword) const;

  Types types = type::any;
  Types described = 0;                   ///< Those that a keyword other than `type` speaks of.
  Types writable = type::any;            ///< Those for which every keyword can be enforced.
  std::shared_ptr<const Values> values;  ///< From `enum` and `const`.
  Values excluded;                       ///< Scalars. Once there are `values`, none is among them.

  NumberRange range;
  std::optional<int> multiple_of;
  bool divides_doubles = false;  ///< A step is written as 5.0, so big integers get rounded.
  std::vector<const boost::json::value*> fractional_steps;  ///< From `multipleOf` too.

  Bounds length;
  std::vector<const boost::json::value*> patterns;  ///< Strings, as are the next two.
  std::vector<const boost::json::value*> excluded_patterns;
  std::vector<const boost::json::value*> formats;  ///< Only those that are enforced.

  Bounds num_items;
  std::size_t num_prefix_items = 0;  ///< The items after these all have the same terms.
  bool is_before_2020 = false;       ///< Those drafts have no `prefixItems`, so `items` covers all.
  const boost::json::value* unique_items = nullptr;      ///< The keyword, if it is on.
  std::vector<std::pair<std::size_t, Term>> item_terms;  ///< Beyond those of `containers`.

  Bounds num_properties;
  std::vector<std::string_view> declared;  ///< In the order of `properties`. They may repeat.
  std::vector<std::string_view> required;
  std::vector<std::string_view> absent;
  /// An object that has the first has the second.
  std::vector<std::pair<std::string_view, std::string_view>> dependencies;
  std::vector<std::pair<std::string_view, Term>> property_terms;  ///< Only of required names.
  Terms property_names;
  std::vector<Scope> scopes;
  bool lists_properties = false;
  bool mentions_additional_properties = false;

  /// The schemas with keywords for arrays or objects.
  std::vector<const boost::json::object*> containers;
  std::vector<Duty> duties;
};

using Shapes = std::vector<Shape>;

}  // namespace troupe::grammar
