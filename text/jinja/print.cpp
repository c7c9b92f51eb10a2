#include "text/jinja/print.hpp"

#include <cmath>

#include <fmt/core.h>

#include "core/support/utf8.hpp"
#include "text/jinja/strings.hpp"

namespace troupe::jinja {
namespace {

void write_repr(TextBuilder& out, const Value& value);

std::string escaped(char32_t character, char delimiter) {
  if (character == '\n') return "\\n";
  if (character == '\r') return "\\r";
  if (character == '\t') return "\\t";
  if (character == '\\' || character == static_cast<char32_t>(delimiter)) {
    return {'\\', static_cast<char>(character)};
  }
  if (is_printable(character)) return to_utf8(character);
  const auto code = static_cast<std::uint32_t>(character);
  if (code <= 0xFF) return fmt::format("\\x{:02x}", code);
  return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

void write_string(TextBuilder& out, const String& string) {
  std::string_view text = string.text;
  const auto has = [&](char byte) { return text.find(byte) != std::string_view::npos; };
  const char delimiter = has('\'') && !has('"') ? '"' : '\'';
  out << (string.markup ? "Markup(" : "") << delimiter;
  while (!text.empty()) out << escaped(take_character(text), delimiter);
  out << delimiter << (string.markup ? ")" : "");
}

void write_items(TextBuilder& out, const Sequence& items) {
  const bool tuple = items.kind() == Sequence::Kind::tuple;
  out << (tuple ? '(' : '[');
  for (std::int64_t i = 0; i < items.size(); ++i) {
    if (i > 0) out << ", ";
    write_repr(out, items[i]);
  }
  if (tuple && items.size() == 1) out << ',';
  out << (tuple ? ')' : ']');
}

void write_entries(TextBuilder& out, std::span<const Entry> entries) {
  out << '{';
  for (const Entry& entry : entries) {
    if (&entry != entries.data()) out << ", ";
    write_repr(out, entry.key);
    out << ": ";
    write_repr(out, entry.value);
  }
  out << '}';
}

std::string scalar_text(const Value& value) {
  if (const auto* flag = value.get<bool>()) return *flag ? "True" : "False";
  if (const auto* whole = value.get<std::int64_t>()) return std::to_string(*whole);
  if (const auto* whole = value.get<LongInteger>()) return std::string(whole->digits);
  if (const auto* real = value.get<double>()) return float_text(*real);
  if (value.is<None>()) return "None";
  if (value.is<Undefined>()) return "Undefined";
  return fmt::format("<{}>", value.type_name());  // Python would add an address.
}

void write_repr(TextBuilder& out, const Value& value) {
  const Heap::Descent descent(out.heap());
  if (const auto* string = value.get<String>()) {
    write_string(out, *string);
  } else if (const auto* sequence = value.get<Sequence>()) {
    const bool named = !sequence->is_list_or_tuple();
    if (named) out << value.type_name() << '(';
    write_items(out, *sequence);
    if (named) out << ')';
  } else if (const auto* dict = value.get<Dict>()) {
    write_entries(out, dict->entries());
  } else if (const auto* space = value.get<Namespace*>()) {
    out << "<Namespace ";
    write_entries(out, {(*space)->first, (*space)->size});
    out << '>';
  } else {
    out << scalar_text(value);
  }
}

}  // namespace

std::string_view to_text(Heap& heap, const Value& value) {
  if (const auto* string = value.get<String>()) return string->text;
  return value.is<Undefined>() ? "" : to_repr(heap, value);
}

std::string_view to_repr(Heap& heap, const Value& value) {
  TextBuilder out(heap);
  write_repr(out, value);
  return out.finish();
}

std::string float_text(double number) {
  if (std::isnan(number)) return "nan";
  // fmt changes to an exponent where Python does: below 1e-4 and from 1e16.
  std::string text = fmt::format("{}", number);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

}  // namespace troupe::jinja
