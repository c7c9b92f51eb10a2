// Says whether a value satisfies a JSON Schema, by the standard and with none of the grammar's
// code.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>

#include "tests/fuzz/support.hpp"
#include "tests/text/grammar/pcre.hpp"

namespace troupe::fuzz {

/// The oracle cannot judge this input.
class Unsure : public std::exception {};

using Match = test::Pcre::Match;

/// By PCRE2. Throws Unsure for the syntax to which that gives a meaning of its own.
inline bool has_match(std::string_view pattern, std::string_view text, Match match) {
  for (const char* foreign : {"\\v", "\\U", "\\p", "\\P", "[.", "[="}) {
    if (pattern.find(foreign) != pattern.npos) throw Unsure();
  }
  const std::optional<bool> found = test::Pcre(pattern, match).matches(text);
  if (!found) throw Unsure();
  return *found;
}

/// It leaves out `format`. It takes a `multipleOf` that is no integer as Python's validator does.
class SchemaValidator {
 public:
  explicit SchemaValidator(const json::value& root) : root_(root) {}

  /// Throws Unsure where it meets a malformed part, which the compiler need not have reached.
  bool accepts(const json::value& value) {
    try {
      return holds(root_, value);
    } catch (const std::exception&) {
      throw Unsure();
    }
  }

 private:
  static long double number(const json::value& value) {
    if (value.is_int64()) return value.get_int64();
    return value.is_uint64() ? static_cast<long double>(value.get_uint64()) : value.as_double();
  }

  static bool has_type(const json::value& type, const json::value& value) {
    if (const json::array* types = type.if_array())
      return std::ranges::any_of(*types, [&](const auto& one) { return has_type(one, value); });
    if (value.is_number())
      return type == "number" || (type == "integer" && std::floor(number(value)) == number(value));
    return type == (value.is_bool() ? "boolean" : to_string(value.kind()));
  }

  static bool are_equal(const json::value& left, const json::value& right) {
    if (left.is_number() && right.is_number()) return number(left) == number(right);
    if (left.is_array() && right.is_array())
      return std::ranges::equal(left.get_array(), right.get_array(), are_equal);
    if (!left.is_object() || !right.is_object()) return left == right;
    return left.get_object().size() == right.get_object().size() &&
           std::ranges::all_of(left.get_object(), [&](const json::key_value_pair& member) {
             const json::value* other = right.get_object().if_contains(member.key());
             return other != nullptr && are_equal(member.value(), *other);
           });
  }

  bool holds(const json::value& schema, const json::value& value) {
    constexpr int max_visits = 2000;
    if (++num_visits_ > max_visits) throw Unsure();
    if (schema.is_bool()) return schema.get_bool();
    const json::object& keywords = schema.as_object();
    for (const char* unknown : {"$dynamicRef", "$id", "$recursiveRef", "$schema",
                                "unevaluatedItems", "unevaluatedProperties"}) {
      if (keywords.contains(unknown)) throw Unsure();
    }
    if (const json::value* test = keywords.if_contains("if")) {
      const json::value* next = keywords.if_contains(holds(*test, value) ? "then" : "else");
      if (next != nullptr && !holds(*next, value)) return false;
    }
    return std::ranges::all_of(keywords, [&](const json::key_value_pair& keyword) {
      const std::string_view name = keyword.key();
      const json::value& given = keyword.value();
      if (!holds_for_any(name, given, value)) return false;
      if (value.is_number()) return holds_for_number(keywords, name, given, value);
      if (value.is_string()) return holds_for_string(name, given, value.get_string());
      if (value.is_array()) return holds_for_array(keywords, name, given, value.get_array());
      return !value.is_object() || holds_for_object(keywords, name, given, value.get_object());
    });
  }

  bool holds_for_any(std::string_view name, const json::value& given, const json::value& value) {
    const auto is_met = [&](const json::value& schema) { return holds(schema, value); };
    const auto is_value = [&](const json::value& listed) { return are_equal(listed, value); };
    if (name == "type") return has_type(given, value);
    if (name == "const") return is_value(given);
    if (name == "enum") return std::ranges::any_of(given.as_array(), is_value);
    if (name == "allOf") return std::ranges::all_of(given.as_array(), is_met);
    if (name == "anyOf") return std::ranges::any_of(given.as_array(), is_met);
    if (name == "oneOf") return std::ranges::count_if(given.as_array(), is_met) == 1;
    if (name == "not") return !is_met(given);
    if (name != "$ref") return true;
    if (!given.as_string().starts_with('#') || given.as_string().find('%') != json::string::npos)
      throw Unsure();
    return is_met(root_.at_pointer(given.get_string().subview(1)));
  }

  static bool holds_for_number(const json::object& keywords, std::string_view name,
                               const json::value& given, const json::value& value) {
    const long double amount = number(value);
    if (value.is_double() && std::abs(amount) >= 0x1p53) throw Unsure();  // It has lost digits.
    const auto may_equal = [&](const char* flag) {
      return !keywords.contains(flag) || keywords.at(flag) != true;
    };
    if (name == "multipleOf" && given.is_double())
      return std::fmod(static_cast<double>(amount) / given.get_double(), 1) == 0;
    if (name == "multipleOf") return std::fmod(amount, number(given)) == 0;
    if (name == "minimum")
      return amount > number(given) || (amount == number(given) && may_equal("exclusiveMinimum"));
    if (name == "maximum")
      return amount < number(given) || (amount == number(given) && may_equal("exclusiveMaximum"));
    if (name == "exclusiveMinimum") return given.is_bool() || amount > number(given);
    return name != "exclusiveMaximum" || given.is_bool() || amount < number(given);
  }

  static bool holds_for_string(std::string_view name, const json::value& given,
                               std::string_view text) {
    if (name == "minLength") return count_characters(text) >= number(given);
    if (name == "maxLength") return count_characters(text) <= number(given);
    return name != "pattern" || has_match(given.as_string(), text, Match::anywhere);
  }

  bool holds_for_array(const json::object& keywords, std::string_view name,
                       const json::value& given, const json::array& items) {
    if (name == "minItems") return items.size() >= number(given);
    if (name == "maxItems") return items.size() <= number(given);
    if (name == "contains") throw Unsure();
    if (name == "uniqueItems" && given == true) {
      return std::ranges::all_of(items, [&](const json::value& item) {
        return std::ranges::count_if(
                   items, [&](const auto& other) { return are_equal(item, other); }) == 1;
      });
    }
    if (name == "prefixItems" || (name == "items" && given.is_array())) {
      for (std::size_t i = 0; i < std::min(given.as_array().size(), items.size()); ++i) {
        if (!holds(given.at(i), items[i])) return false;
      }
      return true;
    }
    if (name != "items" && name != "additionalItems") return true;
    const json::value* prefix = keywords.if_contains(name == "items" ? "prefixItems" : "items");
    const bool has_prefix = prefix != nullptr && prefix->is_array();
    if (name == "additionalItems" && !has_prefix) return true;
    for (std::size_t i = has_prefix ? prefix->get_array().size() : 0; i < items.size(); ++i) {
      if (!holds(given, items[i])) return false;
    }
    return true;
  }

  bool holds_for_object(const json::object& keywords, std::string_view name,
                        const json::value& given, const json::object& members) {
    if (name == "minProperties") return members.size() >= number(given);
    if (name == "maxProperties") return members.size() <= number(given);
    if (name == "required") {
      return std::ranges::all_of(
          given.as_array(), [&](const auto& key) { return members.contains(key.as_string()); });
    }
    if (name == "dependencies" || name == "dependentRequired" || name == "dependentSchemas") {
      return std::ranges::all_of(given.as_object(), [&](const json::key_value_pair& entry) {
        if (!members.contains(entry.key())) return true;
        return entry.value().is_array()
                   ? holds_for_object(keywords, "required", entry.value(), members)
                   : holds(entry.value(), json::value(members));
      });
    }
    return std::ranges::all_of(members, [&](const json::key_value_pair& member) {
      if (name == "propertyNames") return holds(given, json::value(member.key()));
      const bool is_additional = name == "additionalProperties";
      bool is_covered = false;
      for (const char* table : {"properties", "patternProperties"}) {
        if (!keywords.contains(table) || (name != table && !is_additional)) continue;
        for (const auto& entry : keywords.at(table).as_object()) {
          const bool applies = table == std::string_view("properties")
                                   ? entry.key() == member.key()
                                   : has_match(entry.key(), member.key(), Match::anywhere);
          if (applies && !is_additional && !holds(entry.value(), member.value())) return false;
          is_covered = is_covered || applies;
        }
      }
      return !is_additional || is_covered || holds(given, member.value());
    });
  }

  const json::value& root_;
  int num_visits_ = 0;
};

}  // namespace troupe::fuzz
