#include "text/syntax/parameter_types.hpp"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <optional>
#include <set>
#include <vector>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "text/syntax/arguments_mender.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

using Schemas = std::vector<const json::value*>;

const json::value* keyword_of(const json::value& schema, std::string_view keyword) {
  return schema.is_object() ? schema.get_object().if_contains(keyword) : nullptr;
}

/// The elements of a list, or else the one value.
Schemas each_of(const json::value* value) {
  if (value == nullptr) return {};
  if (!value->is_array()) return {value};
  Schemas elements;
  for (const json::value& element : value->get_array()) elements.push_back(&element);
  return elements;
}

/// Those that speak of the same value as `schema`.
Schemas branches_of(const json::value& schema, const json::value& root) {
  Schemas branches;
  for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
    for (const json::value* branch : each_of(keyword_of(schema, keyword)))
      branches.push_back(branch);
  }
  const json::value* reference = keyword_of(schema, "$ref");
  if (reference != nullptr && reference->is_string() && reference->get_string().starts_with('#')) {
    json::error_code error;
    if (const json::value* target = root.find_pointer(reference->get_string().subview(1), error))
      branches.push_back(target);
  }
  return branches;
}

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& byte : lower) byte = static_cast<char>(std::tolower(static_cast<unsigned char>(byte)));
  return lower;
}

/// Tools that were written for other APIs have their names for types, such as `INTEGER`.
ValueTypes type_named(const json::value& value) {
  if (!value.is_string()) return value_type::string;
  const std::string name = in_lower_case(trimmed(value.get_string()));
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  if (name == "null") return value_type::null;
  if (is_among({"boolean", "bool"})) return value_type::boolean;
  if (is_among({"integer", "int", "int32", "int64", "uint", "uint32", "uint64", "long", "short",
                "unsigned"})) {
    return value_type::number;
  }
  if (is_among({"number", "float", "float32", "float64", "double"}))
    return value_type::number | value_type::fraction;
  if (is_among({"array", "arr", "list", "sequence"})) return value_type::array;
  return is_among({"object", "dict"}) ? value_type::object : value_type::string;
}

/// The JSON for an integer or a boolean among `types`, in spellings that JSON lacks too.
std::optional<std::string> loose_scalar(std::string_view text, ValueTypes types) {
  const bool is_negative = text.starts_with('-');
  const std::string_view digits = text.substr(is_negative || text.starts_with('+') ? 1 : 0);
  if ((types & value_type::number) != 0 && !digits.empty() &&
      digits.find_first_not_of("0123456789") == digits.npos) {
    const std::size_t num_zeros = std::min(digits.find_first_not_of('0'), digits.size() - 1);
    return std::string(is_negative ? "-" : "").append(digits.substr(num_zeros));
  }
  if ((types & value_type::boolean) == 0) return std::nullopt;
  const std::string word = in_lower_case(text);
  if (word == "true" || word == "1") return "true";
  if (word == "false" || word == "0") return "false";
  return std::nullopt;
}

class TypeFinder {
 public:
  explicit TypeFinder(const json::value& root) : root_(root) {}

  /// None if the schema does not say.
  ValueTypes types_of(const json::value& schema, int depth = 0) {
    constexpr int max_depth = 32;
    const auto [place, is_new] = known_.try_emplace(&schema);
    if (!is_new || depth == max_depth) return place->second;
    ValueTypes types = 0;
    for (const json::value* name : each_of(keyword_of(schema, "type"))) types |= type_named(*name);
    if (types != 0) return place->second = types;
    for (const json::value* value : each_of(keyword_of(schema, "enum")))
      types |= type_of_value(*value);
    if (const json::value* value = keyword_of(schema, "const")) types |= type_of_value(*value);
    if (keyword_of(schema, "properties") != nullptr) types |= value_type::object;
    if (keyword_of(schema, "items") != nullptr) types |= value_type::array;
    for (const json::value* branch : branches_of(schema, root_))
      types |= types_of(*branch, depth + 1);
    return place->second = types;
  }

 private:
  const json::value& root_;
  std::map<const json::value*, ValueTypes> known_;
};

}  // namespace

ParameterTypes::ParameterTypes(const json::value& parameters) {
  TypeFinder finder(parameters);
  std::set<const json::value*> seen;
  for (Schemas open{&parameters}; !open.empty();) {
    const json::value& schema = *open.back();
    open.pop_back();
    if (!seen.insert(&schema).second) continue;
    const json::value* properties = keyword_of(schema, "properties");
    if (properties != nullptr && properties->is_object()) {
      for (const auto& property : properties->get_object())
        by_key_[property.key()] |= finder.types_of(property.value());
    }
    if (const json::value* others = keyword_of(schema, "additionalProperties"))
      others_ |= finder.types_of(*others);
    for (const json::value* branch : branches_of(schema, parameters)) open.push_back(branch);
  }
}

ValueTypes ParameterTypes::of(std::string_view key) const {
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return of_others();
  return found->second == 0 ? value_type::string : found->second;
}

ValueTypes type_of_value(const json::value& value) {
  if (value.is_null()) return value_type::null;
  if (value.is_bool()) return value_type::boolean;
  if (value.is_double()) return value_type::number | value_type::fraction;
  if (value.is_number()) return value_type::number;
  if (value.is_array()) return value_type::array;
  return value.is_object() ? value_type::object : value_type::string;
}

std::string typed_json(std::string_view text, ValueTypes types) {
  const bool may_be_string = (types & value_type::string) != 0;
  if (!may_be_string) {
    if (std::optional<std::string> scalar = loose_scalar(trimmed(text), types)) return *scalar;
  }
  ArgumentsMender mender;
  std::string json;
  for (const char byte : text) mender.read(byte, json);
  mender.read(' ', json);  // Ends a word.
  mender.flush(json);
  try {
    ValueTypes type = type_of_value(parse_json(json, max_arguments_depth - 1));
    if (json.find_first_of(".eE") == json.npos) type &= ~value_type::fraction;  // A long integer.
    const bool fits = !may_be_string || (type != value_type::string && (type & types) == type &&
                                         trimmed(text).size() == text.size());
    if (fits && !json.starts_with('\xEF')) return std::string(trimmed(json));
  } catch (const JsonError&) {
    return '"' + escaped_for_json(text) + '"';
  }
  return '"' + escaped_for_json(text) + '"';
}

}  // namespace troupe
