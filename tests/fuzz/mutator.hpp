// Changes an input at random. Few changes of bytes leave JSON valid, so it changes the tree too.
#pragma once

#include <string>
#include <utility>

#include "tests/fuzz/support.hpp"
#include "tests/fuzz/target.hpp"

namespace troupe::fuzz {

class Mutator {
 public:
  Mutator(const Target& target, std::uint64_t seed) : target_(target), random_(seed) {}

  std::string mutate(std::string input) {
    std::optional<json::value> tree = random_.one_in(8) ? std::nullopt : try_json(input);
    do {
      if (tree) {
        change_value(descend(*tree));
      } else {
        change_text(input);
      }
    } while (random_.one_in(2));
    return tree ? to_json_text(*tree) : std::move(input);
  }

 private:
  std::string piece_of(std::string_view text) {
    text.remove_prefix(random_.below(text.size() + 1));
    return std::string(text.substr(0, 1 + random_.below(random_.one_in(2) ? 4 : 64)));
  }

  std::string new_text(std::string_view old) {
    if (random_.one_in(2)) return random_.pick(target_.words) + (random_.one_in(4) ? " " : "");
    if (random_.one_in(4)) return {static_cast<char>(random_.below(256))};
    if (random_.one_in(4)) return random_.one_in(2) ? "é" : "😀";
    return piece_of(random_.one_in(2) ? old : random_.pick(target_.seeds));
  }

  void change_text(std::string& text) {
    const std::size_t at = random_.below(text.size() + 1);
    const std::size_t num_erased = random_.one_in(2) ? 0 : 1 + random_.below(8);
    text.replace(at, num_erased, num_erased > 0 && random_.one_in(2) ? "" : new_text(text));
  }

  /// Every member is as likely as its siblings, so a long list does not draw all the changes.
  json::value& descend(json::value& value) {
    if (random_.one_in(4)) return value;
    if (auto* array = value.if_array(); array && !array->empty())
      return descend(random_.pick(*array));
    if (auto* object = value.if_object(); object && !object->empty())
      return descend(random_.pick(*object).value());
    return value;
  }

  json::value new_value() {
    static const json::array edges = parse_json(R"([null, true, false, [], {}, "", "\u0000", 0, -1,
        0.5, -0.0, 2.0, 0.30000000000000004, 1e-320, 1e23, 1.7976931348623157e308, 65536, 2147483647,
        2147483648, -2147483648, 9007199254740993, -9223372036854775808, 18446744073709551615])")
                                         .get_array();
    if (random_.one_in(4)) return static_cast<std::int64_t>(random_.below(12));
    if (random_.one_in(3)) return random_.pick(edges);
    if (random_.one_in(2)) return json::string_view(random_.pick(target_.words));
    json::value donor = try_json(random_.pick(target_.seeds)).value_or(nullptr);
    return descend(donor);
  }

  void add_member(json::object& object) {
    json::value donor = try_json(random_.pick(target_.seeds)).value_or(nullptr);
    if (auto* members = descend(donor).if_object(); members && !members->empty()) {
      const json::key_value_pair& member = random_.pick(*members);
      object[member.key()] = member.value();
    } else {
      const std::string& key = random_.pick(target_.words);
      object[key] = new_value();
    }
  }

  void change_value(json::value& value) {
    if (random_.one_in(4) || !(value.is_structured() || value.is_string())) {
      value = new_value();
    } else if (value.is_string()) {
      std::string text(value.get_string());
      change_text(text);
      value = json::string_view(to_valid_utf8(text));
    } else if (auto* object = value.if_object()) {
      if (object->empty() || !random_.one_in(3)) return add_member(*object);
      object->erase(&random_.pick(*object));
    } else if (json::array& array = value.get_array(); !array.empty() && random_.one_in(3)) {
      array.erase(&random_.pick(array));
    } else {
      array.push_back(array.empty() || random_.one_in(2) ? new_value() : random_.pick(array));
    }
  }

  const Target& target_;
  Random random_;
};

}  // namespace troupe::fuzz
