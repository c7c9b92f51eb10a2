#include "text/jinja/json.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "text/jinja/compare.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/print.hpp"

namespace troupe::jinja {
namespace {

std::string json_scalar(const Value& value) {
  if (value.is<None>()) return "null";
  if (const auto* flag = value.get<bool>()) return *flag ? "true" : "false";
  if (const auto* whole = value.get<std::int64_t>()) return std::to_string(*whole);
  if (const auto* whole = value.get<LongInteger>()) return std::string(whole->digits);
  const auto* real = value.get<double>();
  if (real == nullptr) fail("{} cannot be written as JSON", value.type_name());
  if (std::isnan(*real)) return "NaN";
  if (std::isinf(*real)) return *real > 0 ? "Infinity" : "-Infinity";
  return float_text(*real);
}

std::string json_escape(std::uint32_t code) {
  constexpr std::u32string_view special = U"\"\\\n\r\t\b\f";
  if (const std::size_t index = special.find(code); index != std::u32string_view::npos) {
    return {'\\', "\"\\nrtbf"[index]};
  }
  if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
  return json_escape(0xD800 + ((code - 0x10000) >> 10)) + json_escape(0xDC00 + (code & 0x3FF));
}

class Writer {
 public:
  Writer(Heap& heap, const JsonStyle& style) : out_(heap), style_(style) {}

  void write(const Value& value, int depth) {
    const Heap::Descent descent(out_.heap());
    const auto* sequence = value.get<Sequence>();
    if (const auto* string = value.get<String>()) {
      write_string(string->text);
    } else if (sequence != nullptr && sequence->is_list_or_tuple()) {
      write_array(*sequence, depth);
    } else if (const auto* dict = value.get<Dict>()) {
      write_object(dict->entries(), depth);
    } else {
      out_ << json_scalar(value);
    }
  }

  std::string_view finish() const { return out_.finish(); }

 private:
  bool is_plain(unsigned char byte) const {
    return byte >= ' ' && byte != '"' && byte != '\\' && (byte <= '~' || !style_.ensure_ascii);
  }

  void write_string(std::string_view text) {
    out_ << '"';
    while (!text.empty()) {
      std::size_t plain = 0;
      while (plain < text.size() && is_plain(text[plain])) ++plain;
      out_ << text.substr(0, plain);
      text.remove_prefix(plain);
      if (!text.empty()) out_ << json_escape(take_character(text));
    }
    out_ << '"';
  }

  void write_array(const Sequence& items, int depth) {
    out_ << '[';
    for (std::int64_t i = 0; i < items.size(); ++i) {
      if (i > 0) out_ << style_.item_separator;
      break_line(depth + 1);
      write(items[i], depth + 1);
    }
    if (!items.empty()) break_line(depth);
    out_ << ']';
  }

  void write_object(std::span<const Entry> entries, int depth) {
    std::vector<Entry> sorted;
    if (style_.sort_keys) {
      sorted.assign(entries.begin(), entries.end());
      sort_entries(out_.heap(), sorted);
      entries = sorted;
    }
    out_ << '{';
    for (const Entry& entry : entries) {
      if (&entry != entries.data()) out_ << style_.item_separator;
      break_line(depth + 1);
      if (const auto* key = entry.key.get<String>()) {
        write_string(key->text);
      } else {
        write_string(json_scalar(entry.key));
      }
      out_ << style_.key_separator;
      write(entry.value, depth + 1);
    }
    if (!entries.empty()) break_line(depth);
    out_ << '}';
  }

  void break_line(int depth) {
    if (!style_.indent) return;
    out_ << '\n';
    for (int i = 0; i < depth; ++i) out_ << *style_.indent;
  }

  TextBuilder out_;
  const JsonStyle& style_;
};

/// Boost would round an integer of more than 64 bits. So each that does not fit a signed one is set
/// aside, and 2^63 plus its index takes its place: no other number is read as unsigned.
class LongIntegers {
 public:
  LongIntegers(Heap& heap, std::string_view text) {
    std::size_t num_copied = 0;
    bool is_in_string = false;
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (text[at] == '"') is_in_string = !is_in_string;
      if (text[at] == '\\') ++at;
      if (is_in_string || at == text.size() || !is_in_number(text[at])) continue;
      const std::size_t start = at;
      while (at + 1 < text.size() && is_in_number(text[at + 1])) ++at;
      const std::string_view number = text.substr(start, at + 1 - start);
      if (!is_long(number)) continue;
      text_.append(text.substr(num_copied, start - num_copied));
      text_.append(std::to_string(first_stand_in + values_.size()));
      num_copied = at + 1;
      values_.push_back({heap.store(number), std::strtod(std::string(number).c_str(), nullptr)});
    }
    if (!values_.empty()) text_.append(text.substr(num_copied));
  }

  /// With the stand-ins. Empty if there are none.
  const std::string& text() const { return text_; }
  LongInteger at(std::uint64_t stand_in) const { return values_.at(stand_in - first_stand_in); }

 private:
  static constexpr std::uint64_t first_stand_in = std::uint64_t{1} << 63;

  static bool is_in_number(char byte) {
    return (byte >= '0' && byte <= '9') ||
           std::string_view("+-.eE").find(byte) != std::string::npos;
  }

  static bool is_long(std::string_view number) {
    std::int64_t ignored = 0;
    const auto [end, error] = std::from_chars(number.begin(), number.end(), ignored);
    return error == std::errc::result_out_of_range && end == number.end() &&
           !number.starts_with('0') && !number.starts_with("-0");
  }

  std::string text_;
  std::vector<LongInteger> values_;
};

Value from_json(Heap& heap, const boost::json::value& json, const LongIntegers& long_integers) {
  if (const auto* string = json.if_string()) return heap.store(*string);
  if (const auto* flag = json.if_bool()) return *flag;
  if (const auto* whole = json.if_int64()) return *whole;
  if (const auto* stand_in = json.if_uint64()) return long_integers.at(*stand_in);
  if (json.is_number()) return json.to_number<double>();
  if (const auto* array = json.if_array()) {
    const std::span<Value> items = heap.make_array<Value>(array->size());
    for (auto item = items.begin(); const auto& element : *array)
      *item++ = from_json(heap, element, long_integers);
    return Sequence(items, Sequence::Kind::list);
  }
  if (const auto* object = json.if_object()) {
    const std::span<Entry> entries = heap.make_array<Entry>(object->size());
    for (auto entry = entries.begin(); const auto& member : *object) {
      *entry++ = {heap.store(member.key()), from_json(heap, member.value(), long_integers)};
    }
    return Dict{entries.data(), entries.size()};
  }
  return None{};
}

}  // namespace

Value read_json(Heap& heap, std::string_view text) {
  // The parser's tree is paid for before it is made. Each key and value in it follows one of these.
  const std::size_t max_values = std::ranges::count_if(
      text, [](char byte) { return byte == ',' || byte == ':' || byte == '[' || byte == '{'; });
  heap.charge_growth(max_values * sizeof(boost::json::value) + text.size());
  const LongIntegers long_integers(heap, text);
  if (!long_integers.text().empty()) text = long_integers.text();
  return from_json(heap, parse_json(text, heap.max_nesting(), "--max-nesting"), long_integers);
}

std::string_view to_json(Heap& heap, const Value& value, const JsonStyle& style) {
  Writer writer(heap, style);
  writer.write(value, 0);
  return writer.finish();
}

}  // namespace troupe::jinja
