#include "text/jinja/format.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

#include <fmt/format.h>

#include "core/support/json.hpp"
#include "text/jinja/compare.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/operators.hpp"
#include "text/jinja/print.hpp"
#include "text/jinja/strings.hpp"

namespace troupe::jinja {
namespace {

constexpr std::string_view digits = "0123456789";

bool has(std::string_view text, char byte) {
  return text.find(byte) != npos;
}

std::string_view take(std::string_view& text, std::size_t size) {
  const std::string_view head = text.substr(0, size);
  text.remove_prefix(head.size());
  return head;
}

/// fmt allocates a field's whole width before the heap can object.
void check_width(std::string_view spec) {
  constexpr int max_digits = 4;
  int run = 0;
  for (const char byte : spec) {
    run = has(digits, byte) ? run + 1 : 0;
    if (run > max_digits) fail("the format {} passes the width limit of 9999", quote(spec));
  }
}

/// Gives a float's specification the precision and type that Python chooses where there is no type:
/// the shortest digits, or as many as a precision allows, and ".0" after a whole number.
std::string with_float_type(std::string_view spec, double number) {
  if (has("eEfFgG", spec.back()) || !std::isfinite(number)) return std::string(spec);
  if (has(spec, '#')) fail("the format {} is not supported for float", quote(spec));
  const std::size_t point = spec.find_last_not_of(digits);
  if (point == npos || point + 1 == spec.size() || spec[point] != '.')
    return std::string(spec) + (float_text(number).ends_with(".0") ? ".1f" : "");
  const int precision = std::max(std::stoi(std::string(spec.substr(point + 1))), 1);
  const std::string rounded = fmt::format("{:#.{}e}", std::abs(number), precision - 1);
  const std::size_t mark = rounded.find('e');
  const int exponent = std::stoi(rounded.substr(mark + 1));
  const int decimals = static_cast<int>(rounded.find_last_not_of('0', mark - 1)) - 1;
  const std::string_view head = spec.substr(0, point);
  if (exponent < -4 || exponent >= precision - 1) return fmt::format("{}.{}e", head, decimals);
  return fmt::format("{}.{}f", head, std::max(decimals - exponent, 1));
}

/// fmt's format specifications are close to Python's. It refuses some rare options.
std::string format_field(Heap& heap, const Value& value, std::string_view spec) {
  if (spec.empty()) return std::string(to_text(heap, value));
  check_width(spec);
  const auto* real = value.get<double>();
  const std::string field = fmt::format("{{:{}}}", real ? with_float_type(spec, *real) : spec);
  try {
    if (real != nullptr || (value.number() && has("eEfFgG", spec.back()))) {
      return fmt::format(fmt::runtime(field), *value.number());
    }
    // "c" could give a byte that is not UTF-8.
    if (value.integer() && spec.back() != 'c') {
      return fmt::format(fmt::runtime(field), *value.integer());
    }
    return fmt::format(fmt::runtime(field), to_text(heap, value));
  } catch (const fmt::format_error&) {
    fail("the format {} is not supported for {}", quote(spec), value.type_name());
  }
}

/// Removes the flags, width, precision and type of one conversion from `pattern`.
std::string convert(Heap& heap, std::string_view& pattern, const Value& value) {
  const std::string_view flags = take(pattern, pattern.find_first_not_of("-+ 0#"));
  const std::string_view size = take(pattern, pattern.find_first_not_of(".0123456789"));
  if (pattern.empty()) fail("the format is incomplete");
  const char type = take(pattern, 1)[0];
  const char* align = has(flags, '-') ? "<" : ">";
  if (type == 's' || type == 'r') {
    const std::string_view text = type == 's' ? to_text(heap, value) : to_repr(heap, value);
    return format_field(heap, text, fmt::format("{}{}", align, size));
  }
  if (!has("dixXoeEfFgG", type)) fail("the format has an unsupported conversion");
  if (!value.number()) fail("%{} takes a number, not {}", type, value.type_name());
  const bool decimal = type == 'd' || type == 'i';
  const bool zeros = has(flags, '0') && !has(flags, '-');
  const char sign = has(flags, '+') ? '+' : has(flags, ' ') ? ' ' : '-';
  return format_field(
      heap, decimal && value.is<double>() ? truncate_to_integer(*value.number()) : value,
      fmt::format("{}{}{}{}{}{}", zeros ? "" : align, sign, has(flags, '#') ? "#" : "",
                  zeros ? "0" : "", size, decimal ? 'd' : type));
}

Value named_field(Heap& heap, std::span<const Entry> fields, std::string_view name) {
  const Entry* field = find_entry(heap, fields, name);
  if (field == nullptr) fail("the format has no argument for {}", quote(name));
  return field->value;
}

/// `next` is the position for a field without a name.
Value brace_field(Heap& heap, const Arguments& arguments, std::string_view name,
                  std::size_t& next) {
  if (name.find_first_not_of(digits) != npos) return named_field(heap, arguments.keywords, name);
  std::size_t index = name.empty() ? next++ : npos;
  std::from_chars(name.data(), name.data() + name.size(), index);
  if (index >= arguments.positional.size()) fail("the format has too few arguments");
  return arguments.positional[index];
}

}  // namespace

std::string_view format_percent(Heap& heap, std::string_view pattern, const Value& operand) {
  heap.charge_scan(pattern.size());
  const auto* sequence = operand.get<Sequence>();
  const bool tuple = sequence != nullptr && sequence->kind() == Sequence::Kind::tuple;
  const Sequence values = tuple ? *sequence : make_tuple(heap, {operand});
  std::int64_t used = 0;
  TextBuilder out(heap);
  while (has(pattern, '%')) {
    out << take(pattern, pattern.find('%'));
    pattern.remove_prefix(1);
    if (pattern.starts_with('%')) {
      out << take(pattern, 1);
    } else if (pattern.starts_with('(') && operand.is<Dict>()) {
      const std::string_view name = take(pattern, pattern.find(')')).substr(1);
      take(pattern, 1);
      out << convert(heap, pattern, named_field(heap, operand.get<Dict>()->entries(), name));
    } else {
      if (used == values.size()) fail("the format has too few arguments");
      out << convert(heap, pattern, values[used++]);
    }
  }
  if (used < values.size() && !operand.is<Dict>()) fail("the format has too many arguments");
  return (out << pattern).finish();
}

std::string_view format_braces(Heap& heap, std::string_view pattern, const Arguments& arguments) {
  heap.charge_steps(pattern.size());
  std::size_t next = 0;
  TextBuilder out(heap);
  while (pattern.find_first_of("{}") != npos) {
    out << take(pattern, pattern.find_first_of("{}"));
    if (pattern.starts_with("{{") || pattern.starts_with("}}")) {
      out << take(pattern, 2)[0];
      continue;
    }
    std::string_view field = take(pattern, pattern.find('}'));
    if (take(field, 1).empty() || take(pattern, 1).empty()) fail("the format has a stray brace");
    Value value = brace_field(heap, arguments, take(field, field.find_first_of("!:")), next);
    if (field.starts_with("!r") || field.starts_with("!s")) {
      value = take(field, 2) == "!r" ? to_repr(heap, value) : to_text(heap, value);
    }
    if (has(field, '{') || take(field, 1) == "!") fail("the format has an unsupported field");
    out << format_field(heap, value, field);
  }
  return (out << pattern).finish();
}

}  // namespace troupe::jinja
