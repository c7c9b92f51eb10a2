#include "text/grammar/shape.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>
#include <utility>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"
#include "text/grammar/error.hpp"

namespace troupe::grammar {
namespace {

namespace json = boost::json;

/// No context is long enough for more.
constexpr int max_lower_bound = 1'000'000;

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

void keep_values(Shape& shape, std::span<const json::value> values) {
  std::map<std::string, const json::value*> kept;
  Types types = 0;
  for (const json::value& value : values) {
    // Adding zero turns -0 into 0.
    std::string key =
        value.is_number() ? fmt::format("{:a}", number_of(value) + 0) : to_json_text(value);
    if (shape.values && !shape.values->contains(key)) continue;
    kept.emplace(std::move(key), &value);
    types |= type_of(value);
  }
  shape.values = std::move(kept);
  shape.types &= types;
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
    keyword.require(type_of(keyword.value) == type::integer && keyword.number() > 0,
                    "an integer above 0: fractions are not supported");
    const auto common =
        std::lcm<std::int64_t, std::int64_t>(shape.multiple_of.value_or(1), keyword.count());
    keyword.require(common < unbounded, fmt::format("below the limit of {}", unbounded));
    shape.multiple_of = static_cast<int>(common);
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
  } else if (keyword.name == "format") {
    shape.formats.push_back(keyword.string_value());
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
  } else {
    return keyword.name == "items";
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
    for (const json::value& name : keyword.array()) {
      keyword.require(name.is_string(), "a list of strings");
      shape.required.emplace_back(name.get_string());
    }
  } else if (keyword.name == "additionalProperties") {
    shape.mentions_additional_properties = true;
  } else if (keyword.name == "propertyNames") {
    shape.property_names.push_back(&keyword.value);
  } else if (keyword.name == "patternProperties") {
    for (const auto& property : keyword.object()) {
      const std::string_view pattern = property.key();
      keyword.require(shape.name_pattern.value_or(pattern) == pattern,
                      "one pattern: several are not supported");
      shape.name_pattern = pattern;
    }
  } else {
    return false;
  }
  return true;
}

/// A keyword that no draft defines asks nothing of a value, and neither does an annotation.
void refuse_if_it_constrains(const Keyword& keyword) {
  static const std::set<std::string_view> unsupported{
      "$dynamicRef",       "$recursiveRef",        "contains", "dependencies",
      "dependentRequired", "dependentSchemas",     "if",       "not",
      "unevaluatedItems",  "unevaluatedProperties"};
  if (unsupported.contains(keyword.name) ||
      (keyword.name == "uniqueItems" && keyword.is_on(keyword.name)))
    throw GrammarError(fmt::format("the keyword {} is not supported", quote(keyword.name)));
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

void Shape::narrow(const json::object& schema) {
  Types spoken_of = 0;
  for (const auto& member : schema) {
    const Keyword keyword{member.key(), member.value(), schema};
    if (keyword.name == "type") {
      types &= read_types(keyword);
    } else if (keyword.name == "enum") {
      keep_values(*this, {keyword.array().data(), keyword.array().size()});
    } else if (keyword.name == "const") {
      keep_values(*this, {&keyword.value, 1});
    } else if (narrow_number(*this, keyword)) {
      spoken_of |= type::number;
    } else if (narrow_string(*this, keyword)) {
      spoken_of |= type::string;
    } else if (narrow_array(*this, keyword)) {
      spoken_of |= type::array;
    } else if (narrow_object(*this, keyword)) {
      spoken_of |= type::object;
    } else {
      refuse_if_it_constrains(keyword);
    }
  }
  described |= spoken_of;
  if ((spoken_of & (type::array | type::object)) != 0) containers.push_back(&schema);
}

Types Shape::written_types() const {
  // Whoever writes `properties` without a `type` means an object.
  const bool is_implied = types == type::any && described != 0 && !values;
  return (is_implied ? described : types) & writable;
}

std::int64_t Shape::weight() const {
  std::size_t bytes = 16 * (patterns.size() + formats.size() + declared.size() + required.size() +
                            property_names.size() + containers.size());
  if (values) {
    for (const auto& [key, value] : *values) bytes += 64 + key.size();
  }
  return static_cast<std::int64_t>((sizeof(Shape) + bytes) / 32);
}

Schemas Shape::schemas_of_item(std::size_t index) const {
  Schemas schemas;
  const auto add = [&](const json::value* prefix, const json::value* rest) {
    if (prefix != nullptr && index < prefix->get_array().size()) {
      schemas.push_back(&prefix->get_array()[index]);
    } else if (rest != nullptr) {
      schemas.push_back(rest);
    }
  };
  for (const json::object* schema : containers) {
    const json::value* items = schema->if_contains("items");
    const bool is_list = items != nullptr && items->is_array();  // As drafts before 2020 have it.
    add(schema->if_contains("prefixItems"), is_list ? nullptr : items);
    if (is_list) add(items, schema->if_contains("additionalItems"));
  }
  return schemas;
}

Schemas Shape::schemas_of_property(std::optional<std::string_view> name) const {
  Schemas schemas;
  for (const json::object* schema : containers) {
    const auto entry = [&](const char* keyword, std::optional<std::string_view> key) {
      const json::value* table = schema->if_contains(keyword);
      return table != nullptr && key ? table->get_object().if_contains(*key) : nullptr;
    };
    const json::value* found = entry("properties", name);
    if (found == nullptr) found = entry("patternProperties", name_pattern);
    if (found == nullptr) found = schema->if_contains("additionalProperties");
    if (found != nullptr) schemas.push_back(found);
  }
  return schemas;
}

std::vector<const json::value*> Shape::values_of(std::string_view keyword) const {
  std::vector<const json::value*> found;
  for (const json::object* schema : containers) {
    if (const json::value* value = schema->if_contains(keyword)) found.push_back(value);
  }
  return found;
}

}  // namespace troupe::grammar
