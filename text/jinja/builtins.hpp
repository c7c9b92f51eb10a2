// Everything that a template can call, by name. Each look-up gives null for an unknown name.
#pragma once

#include <string_view>

#include "text/jinja/call.hpp"
#include "text/jinja/strings.hpp"

namespace troupe::jinja {

/// Includes the sequence filters.
const Builtin* find_filter(std::string_view name);
const Builtin* find_sequence_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_global(std::string_view name);
const Builtin* find_method(const Value& object, std::string_view name);

/// Both a test and a method.
template <Casing casing>
Value is_cased(const Call& call) {
  call.bind();
  return has_casing(call.heap, call.text(), casing);
}

/// Jinja's sandbox makes the methods that change a dict undefined, even where a key has that name.
bool is_hidden_dict_method(std::string_view name);

}  // namespace troupe::jinja
