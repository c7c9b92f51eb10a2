#include "text/grammar/shape.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <set>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "core/support/json.hpp"
#include "text/grammar/error.hpp"
#include "text/grammar/formats.hpp"

namespace troupe::grammar {
namespace {

namespace json = boost::json;

/// One keyword of a schema. Each reading checks the type of its value.
struct Keyword {
  std::string_view name;
  const json::value& value;
  const json::object& schema;

  void require(bool holds, std::string_view expected) const {
    if (!holds) throw GrammarError(fmt::format("{} must be {}", quote(name), expected));
  }
  long double number() const {
    require(value.is_number() && std::isfinite(number_of(value)), "a finite number");
    return number_of(value);
  }
  const json::value* string_value() const {
    require(value.is_string(), "a string");
    return &value;
  }
  std::string_view string() const { return string_value()->get_string(); }
  const json::array& array() const {
    require(value.is_array(), "a list");
    return value.get_array();
  }
  const json::object& object() const {
    require(value.is_object(), "an object");
    return value.get_object();
  }
  int count() const {
    require(type_of(value) == type::integer && number() >= 0, "an integer of at least 0");
    return static_cast<int>(std::min<long double>(number(), unbounded));
  }
  void raise(Bounds& bounds) const {
    require(count() <= max_lower_bound, fmt::format("at most the limit of {}", max_lower_bound));
    bounds.min = std::max(bounds.min, count());
  }
  void lower(Bounds& bounds) const { bounds.max = std::min(bounds.max, count()); }
  /// Draft 4 says so with a flag beside the bound.
  bool is_on(std::string_view flag) const {
    const json::value* found = schema.if_contains(flag);
    return found != nullptr && found->is_bool() && found->get_bool();
  }
};

Types read_types(const Keyword& keyword) {
  static const std::map<std::string_view, Types> by_name{
      {"null", type::null},     {"boolean", type::boolean}, {"integer", type::integer},
      {"number", type::number}, {"string", type::string},   {"array", type::array},
      {"object", type::object}};
  if (const json::array* names = keyword.value.if_array()) {
    Types types = 0;
    for (const json::value& name : *names)
      types |= read_types({keyword.name, name, keyword.schema});
    return types;
  }
  const auto found = by_name.find(keyword.string());
  keyword.require(found != by_name.end(), "one of JSON's types, got " + quote(keyword.string()));
  return found->second;
}

void narrow_step(Shape& shape, const Keyword& keyword) {
  keyword.require(keyword.number() > 0, "above 0");
  if (type_of(keyword.value) == type::fraction) {
    shape.fractional_steps.push_back(&keyword.value);
    return;
  }
  const auto common =
      std::lcm<std::int64_t, std::int64_t>(shape.multiple_of.value_or(1), keyword.count());
  keyword.require(common < unbounded, fmt::format("below the limit of {}", unbounded));
  shape.multiple_of = static_cast<int>(common);
  shape.divides_doubles |= keyword.value.is_double() && keyword.count() > 1;
}

std::vector<std::string_view> read_names(const Keyword& keyword) {
  std::vector<std::string_view> names;
  for (const json::value& name : keyword.array()) {
    keyword.require(name.is_string(), "a list of strings");
    names.emplace_back(name.get_string());
  }
  return names;
}

/// An entry that is a schema is left to the reader.
void narrow_dependencies(Shape& shape, const Keyword& keyword) {
  for (const auto& entry : keyword.object()) {
    if (keyword.name != "dependentRequired" && !entry.value().is_array()) continue;
    for (const std::string_view name : read_names({keyword.name, entry.value(), keyword.schema}))
      shape.dependencies.emplace_back(entry.key(), name);
  }
}

// Each of these tells whether the keyword is one of its type's.

bool narrow_number(Shape& shape, const Keyword& keyword) {
  if (keyword.name == "minimum") {
    shape.range.raise_min(keyword.number(), keyword.is_on("exclusiveMinimum"));
  } else if (keyword.name == "maximum") {
    shape.range.lower_max(keyword.number(), keyword.is_on("exclusiveMaximum"));
  } else if (keyword.name == "exclusiveMinimum") {
    if (!keyword.value.is_bool()) shape.range.raise_min(keyword.number(), /*is_exclusive=*/true);
  } else if (keyword.name == "exclusiveMaximum") {
    if (!keyword.value.is_bool()) shape.range.lower_max(keyword.number(), /*is_exclusive=*/true);
  } else if (keyword.name == "multipleOf") {
    narrow_step(shape, keyword);
  } else {
    return false;
  }
  return true;
}

bool narrow_string(Shape& shape, const Keyword& keyword) {
  if (keyword.name == "minLength") {
    keyword.raise(shape.length);
  } else if (keyword.name == "maxLength") {
    keyword.lower(shape.length);
  } else if (keyword.name == "pattern") {
    shape.patterns.push_back(keyword.string_value());
  } else if (keyword.name == "format" && !format_pattern(keyword.string()).empty()) {
    shape.formats.push_back(&keyword.value);
  } else {
    return false;
  }
  return true;
}

bool narrow_array(Shape& shape, const Keyword& keyword) {
  if (keyword.name == "minItems") {
    keyword.raise(shape.num_items);
  } else if (keyword.name == "maxItems") {
    keyword.lower(shape.num_items);
  } else if (keyword.name == "prefixItems" ||
             (keyword.name == "items" && keyword.value.is_array())) {
    shape.num_prefix_items = std::max(shape.num_prefix_items, keyword.array().size());
  } else if (keyword.name == "uniqueItems" && keyword.is_on(keyword.name)) {
    shape.unique_items = &keyword.value;
  } else {
    return keyword.name == "items" || keyword.name == "unevaluatedItems" ||
           keyword.name == "contains";
  }
  return true;
}

bool narrow_object(Shape& shape, const Keyword& keyword) {
  if (keyword.name == "minProperties") {
    keyword.raise(shape.num_properties);
  } else if (keyword.name == "maxProperties") {
    keyword.lower(shape.num_properties);
  } else if (keyword.name == "properties") {
    for (const auto& property : keyword.object()) shape.declared.emplace_back(property.key());
    shape.lists_properties = true;
  } else if (keyword.name == "required") {
    std::ranges::copy(read_names(keyword), std::back_inserter(shape.required));
  } else if (keyword.name == "additionalProperties" || keyword.name == "unevaluatedProperties") {
    shape.mentions_additional_properties = true;
  } else if (keyword.name == "propertyNames") {
    shape.property_names.push_back({&keyword.value});
  } else if (keyword.name == "patternProperties") {
    keyword.require(keyword.value.is_object(), "an object");
  } else if (keyword.name == "dependencies" || keyword.name == "dependentRequired" ||
             keyword.name == "dependentSchemas") {
    narrow_dependencies(shape, keyword);
  } else {
    return false;
  }
  return true;
}

/// Adds what one schema asks of a property. True if it is sure to ask something.
bool add_property_terms(const json::object& schema, std::optional<std::string_view> name,
                        const NameMatcher& match, Terms& terms) {
  bool is_covered = false;
  if (const json::value* table = schema.if_contains("properties"); table != nullptr && name) {
    const json::value* found = table->get_object().if_contains(*name);
    is_covered = found != nullptr;
    if (is_covered) terms.push_back({found});
  }
  if (const json::value* table = schema.if_contains("patternProperties")) {
    for (const auto& entry : table->get_object()) {
      const NameMatch matched = match(entry);
      if (matched != NameMatch::no) terms.push_back({&entry.value()});
      is_covered |= matched == NameMatch::yes;
    }
  }
  const json::value* additional = schema.if_contains("additionalProperties");
  if (additional != nullptr && !is_covered) terms.push_back({additional});
  return is_covered || additional != nullptr;
}

}  // namespace

Types type_of(const json::value& value) {
  if (value.is_double())
    return std::floor(value.get_double()) == value.get_double() ? type::integer : type::fraction;
  if (value.is_number()) return type::integer;
  if (value.is_string()) return type::string;
  if (value.is_bool()) return type::boolean;
  if (value.is_null()) return type::null;
  return value.is_array() ? type::array : type::object;
}

long double number_of(const json::value& number) {
  if (number.is_double()) return number.get_double();
  if (number.is_int64()) return number.get_int64();
  return number.get_uint64();
}

std::string key_of_value(const json::value& value) {
  if (value.is_number()) return fmt::format("{:a}", number_of(value) + 0);  // Now -0 is 0.
  if (!value.is_structured()) return to_json_text(value);
  std::vector<std::string> parts;
  if (const json::array* items = value.if_array()) {
    std::ranges::transform(*items, std::back_inserter(parts), key_of_value);
    return fmt::format("[{}]", fmt::join(parts, ","));
  }
  for (const auto& member : value.get_object())
    parts.push_back(to_json_text(member.key()) + key_of_value(member.value()));
  std::ranges::sort(parts);
  return fmt::format("{{{}}}", fmt::join(parts, ","));
}

void Shape::narrow(const json::object& schema) {
  Types spoken_of = 0;
  for (const auto& member : schema) {
    const Keyword keyword{member.key(), member.value(), schema};
    if (keyword.name == "type") {
      types &= read_types(keyword);
    } else if (keyword.name == "enum") {
      keep_values({keyword.array().data(), keyword.array().size()});
    } else if (keyword.name == "const") {
      keep_values({&keyword.value, 1});
    } else if (narrow_number(*this, keyword)) {
      spoken_of |= type::number;
    } else if (narrow_string(*this, keyword)) {
      spoken_of |= type::string;
    } else if (narrow_array(*this, keyword)) {
      spoken_of |= type::array;
    } else if (narrow_object(*this, keyword)) {
      spoken_of |= type::object;
    }
  }
  described |= spoken_of;
  if ((spoken_of & (type::array | type::object)) != 0) containers.push_back(&schema);
}

void Shape::keep_values(std::span<const json::value> listed) {
  Values kept;
  Types kept_types = 0;
  for (const json::value& value : listed) {
    std::string key = key_of_value(value);
    if (values ? !values->contains(key) : excluded.contains(key)) continue;
    kept.emplace(std::move(key), &value);
    kept_types |= type_of(value);
  }
  values = std::make_shared<const Values>(std::move(kept));
  excluded.clear();
  types &= kept_types;
}

void Shape::drop_empty_types() {
  if (range.min > range.max) types &= ~type::number;
  if (length.min > length.max) types &= ~type::string;
  if (num_items.min > num_items.max) types &= ~type::array;
  const std::set<std::string_view> missing(absent.begin(), absent.end());
  const auto is_missing = [&](std::string_view name) { return missing.contains(name); };
  if (num_properties.min > num_properties.max || std::ranges::any_of(required, is_missing))
    types &= ~type::object;
}

Types Shape::written_types() const {
  // Whoever writes `properties` without a `type` means an object.
  const bool is_implied = types == type::any && described != 0 && !values;
  return (is_implied ? described : types) & writable;
}

std::int64_t Shape::weight() const {
  const std::size_t num_entries = fractional_steps.size() + patterns.size() +
                                  excluded_patterns.size() + formats.size() + declared.size() +
                                  required.size() + absent.size() + property_names.size() +
                                  containers.size() +
                                  2 * (item_terms.size() + dependencies.size() +
                                       property_terms.size() + scopes.size() + duties.size());
  std::size_t bytes = sizeof(Shape) + 16 * num_entries;
  for (const auto& [key, value] : excluded) bytes += 128 + key.size();
  return static_cast<std::int64_t>(bytes / 64);
}

bool Shape::requires_property(std::string_view name) const {
  return std::ranges::find(required, name) != required.end();
}

Terms Shape::terms_of_item(std::size_t index) const {
  Terms terms;
  const auto add = [&](const json::value* prefix, const json::value* rest) {
    if (prefix != nullptr && index < prefix->get_array().size()) {
      terms.push_back({&prefix->get_array()[index]});
    } else if (rest != nullptr) {
      terms.push_back({rest});
    }
  };
  for (const json::object* schema : containers) {
    const json::value* items = schema->if_contains("items");
    const bool is_list = items != nullptr && items->is_array();  // As drafts before 2020 have it.
    const json::value* rest = is_list ? schema->if_contains("additionalItems") : items;
    if (rest == nullptr) rest = schema->if_contains("unevaluatedItems");
    add(schema->if_contains("prefixItems"), is_list ? nullptr : rest);
    if (is_list || (is_before_2020 && schema->contains("prefixItems")))
      add(is_list ? items : nullptr, rest);
  }
  for (const auto& [place, term] : item_terms) {
    if (place == index) terms.push_back(term);
  }
  return terms;
}

Terms Shape::terms_of_property(std::optional<std::string_view> name,
                               const NameMatcher& match) const {
  Terms terms;
  std::vector<std::size_t> evaluating;
  for (std::size_t index = 0; index < containers.size(); ++index) {
    if (add_property_terms(*containers[index], name, match, terms)) evaluating.push_back(index);
  }
  for (const Scope& scope : scopes) {
    const auto found = std::ranges::lower_bound(evaluating, scope.first);
    if (found == evaluating.end() || *found >= scope.end) terms.push_back({scope.schema});
  }
  for (const auto& [place, term] : property_terms) {
    if (place == name) terms.push_back(term);
  }
  return terms;
}

std::vector<const json::value*> Shape::values_of(std::string_view keyword) const {
  std::vector<const json::value*> found;
  for (const json::object* schema : containers) {
    if (const json::value* value = schema->if_contains(keyword)) found.push_back(value);
  }
  return found;
}

}  // namespace troupe::grammar
