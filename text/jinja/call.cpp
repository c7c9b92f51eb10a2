#include "text/jinja/call.hpp"

#include <algorithm>

#include "core/support/json.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/print.hpp"

namespace troupe::jinja {

const Value& Argument::required() const {
  if (!passed) fail("the argument \"{}\" is missing", name);
  return *passed;
}

std::int64_t Argument::integer() const {
  const auto whole = required().integer();
  if (!whole) fail("the argument \"{}\" must be an integer, not {}", name, passed->type_name());
  return *whole;
}

std::string_view Argument::text() const {
  const auto* string = required().get<String>();
  if (!string) fail("the argument \"{}\" must be a string, not {}", name, passed->type_name());
  return string->text;
}

std::optional<std::string_view> Argument::optional_text() const {
  return given() ? std::optional(text()) : std::nullopt;
}

std::string_view Call::text() const {
  return to_text(heap, self);
}

void Call::fill(std::span<Argument> parameters) const {
  const std::size_t count = arguments.positional.size();
  if (count > parameters.size()) {
    fail("{} takes at most {} arguments, not {}", name, parameters.size(), count);
  }
  for (std::size_t i = 0; i < count; ++i) parameters[i].passed = arguments.positional[i];
  for (const auto& [key, value] : arguments.keywords) {
    const std::string_view keyword = key.get<String>()->text;
    const auto parameter = std::ranges::find(parameters, keyword, &Argument::name);
    if (parameter == parameters.end()) fail("{} takes no argument {}", name, quote(keyword));
    if (parameter->passed) fail("{} got the argument {} twice", name, quote(keyword));
    parameter->passed = value;
  }
}

Value Builtin::operator()(Heap& heap, const Value& self, const Arguments& arguments) const {
  const Heap::Descent descent(heap);
  return function({heap, name, self, arguments});
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto builtin = std::ranges::find(table, name, &Builtin::name);
  return builtin == table.end() ? nullptr : &*builtin;
}

}  // namespace troupe::jinja
