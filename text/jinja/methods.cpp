// The methods of strings, lists, dicts and `loop`. None changes its object, as in Jinja's sandbox.
#include <algorithm>

#include "core/support/utf8.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/builtins.hpp"
#include "text/jinja/compare.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/format.hpp"
#include "text/jinja/loop.hpp"
#include "text/jinja/print.hpp"
#include "text/jinja/strings.hpp"

namespace troupe::jinja {
namespace {

/// `self[start:end]`, where a method searches.
std::string_view window(const Call& call, const Argument& start, const Argument& end) {
  if (!start.given() && !end.given()) return call.text();
  return to_text(call.heap, get_slice(call.heap, call.self, start.value_or(None{}),
                                      end.value_or(None{}), None{}));
}

template <Side side>
Value strip_ends(const Call& call) {
  const auto [characters] = call.bind("chars");
  return strip(call.heap, call.text(), side, characters.optional_text());
}

template <Side from>
Value split_text(const Call& call) {
  const auto [separator, max_splits] = call.bind("sep", "maxsplit");
  return split(call.heap, call.text(), separator.optional_text(), max_splits.integer_or(-1), from);
}

Value lines(const Call& call) {
  const auto [keep_ends] = call.bind("keepends");
  return split_lines(call.heap, call.text(), keep_ends.flag());
}

template <Side from>
Value partition(const Call& call) {
  const auto [separator] = call.bind("sep");
  const Sequence parts = split(call.heap, call.text(), separator.text(), 1, from);
  if (parts.size() == 2) return make_tuple(call.heap, {parts[0], separator.text(), parts[1]});
  return from == Side::left ? make_tuple(call.heap, {parts[0], "", ""})
                            : make_tuple(call.heap, {"", "", parts[0]});
}

bool has_at(Heap& heap, std::string_view text, std::string_view affix, Side side) {
  heap.charge_scan(affix.size());
  return side == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side>
Value has_affix(const Call& call) {
  const auto [affix, start, end] = call.bind("affix", "start", "end");
  const std::string_view text = window(call, start, end);
  const auto* choices = affix.required().get<Sequence>();
  if (choices == nullptr || choices->kind() != Sequence::Kind::tuple) {
    return has_at(call.heap, text, affix.text(), side);
  }
  for (const Value& choice : *choices) {
    if (has_at(call.heap, text, Argument{affix.name, choice}.text(), side)) return true;
  }
  return false;
}

template <Side side>
Value remove_affix(const Call& call) {
  const auto [affix] = call.bind("affix");
  const std::string_view text = call.text();
  if (!has_at(call.heap, text, affix.text(), side)) return text;
  const std::size_t size = affix.text().size();
  return text.substr(side == Side::left ? size : 0, text.size() - size);
}

template <Side from>
Value find(const Call& call) {
  const auto [part, start, end] = call.bind("sub", "start", "end");
  const std::string_view text = window(call, start, end);
  const std::size_t offset = search(call.heap, text, part.text(), from);
  if (offset == npos) return -1;
  // The window is a view into the whole string, so its address gives its position.
  const std::size_t skipped = text.data() - call.text().data();
  return character_count(call.heap, call.text().substr(0, skipped + offset));
}

template <Side from>
Value find_or_fail(const Call& call) {
  const Value position = find<from>(call);
  if (position.integer() == -1) fail("{} did not find the substring", call.name);
  return position;
}

Value count_parts(const Call& call) {
  const auto [part, start, end] = call.bind("sub", "start", "end");
  const std::string_view text = window(call, start, end);
  if (part.text().empty()) return character_count(call.heap, text) + 1;
  return split(call.heap, text, part.text(), -1, Side::left).size() - 1;
}

Value replace_in_text(const Call& call) {
  const auto [old_part, new_part, count] = call.bind("old", "new", "count");
  return replace(call.heap, call.text(), old_part.text(), new_part.text(), count.integer_or(-1));
}

Value join_texts(const Call& call) {
  const auto [iterable] = call.bind("iterable");
  const Sequence items = iterate(call.heap, iterable.required());
  TextBuilder out(call.heap);
  for (std::int64_t i = 0; i < items.size(); ++i) {
    if (!items[i].is<String>()) fail("join takes strings, not {}", items[i].type_name());
    out << (i > 0 ? call.text() : "") << to_text(call.heap, items[i]);
  }
  return out.finish();
}

Value format_text(const Call& call) {
  return format_braces(call.heap, call.text(), call.arguments);
}

Value zero_fill(const Call& call) {
  const auto [width] = call.bind("width");
  const std::string_view text = call.text();
  const std::int64_t size = character_count(call.heap, text);
  const std::string_view zeros = repeat(call.heap, "0", std::max(width.integer(), size) - size);
  const std::size_t sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  return (TextBuilder(call.heap) << text.substr(0, sign) << zeros << text.substr(sign)).finish();
}

template <Casing casing>
Value recase_text(const Call& call) {
  call.bind();
  return change_case(call.heap, call.text(), casing);
}

template <bool (*... classes)(char32_t)>
Value consists_of(const Call& call) {
  call.bind();
  for (std::string_view text = call.text(); !text.empty();) {
    call.heap.charge_steps(1);
    const char32_t character = take_character(text);
    if (!(classes(character) || ...)) return false;
  }
  return call.self.truthy();
}

constexpr auto string_methods = std::to_array<Builtin>({
    {"capitalize", recase_text<Casing::capitalized>},
    {"count", count_parts},
    {"endswith", has_affix<Side::right>},
    {"find", find<Side::left>},
    {"format", format_text},
    {"index", find_or_fail<Side::left>},
    {"isalnum", consists_of<is_letter, is_digit>},
    {"isalpha", consists_of<is_letter>},
    {"isdigit", consists_of<is_digit>},
    {"islower", is_cased<Casing::lower>},
    {"isspace", consists_of<is_space>},
    {"isupper", is_cased<Casing::upper>},
    {"join", join_texts},
    {"lower", recase_text<Casing::lower>},
    {"lstrip", strip_ends<Side::left>},
    {"partition", partition<Side::left>},
    {"removeprefix", remove_affix<Side::left>},
    {"removesuffix", remove_affix<Side::right>},
    {"replace", replace_in_text},
    {"rfind", find<Side::right>},
    {"rindex", find_or_fail<Side::right>},
    {"rpartition", partition<Side::right>},
    {"rsplit", split_text<Side::right>},
    {"rstrip", strip_ends<Side::right>},
    {"split", split_text<Side::left>},
    {"splitlines", lines},
    {"startswith", has_affix<Side::left>},
    {"strip", strip_ends<Side::both>},
    {"title", recase_text<Casing::title>},
    {"upper", recase_text<Casing::upper>},
    {"zfill", zero_fill},
});

Value copy(const Call& call) {
  call.bind();
  return call.self;
}

Value count_items(const Call& call) {
  const auto [wanted] = call.bind("value");
  std::int64_t count = 0;
  for (const Value& item : *call.self.get<Sequence>()) {
    if (equal(call.heap, item, wanted.required())) ++count;
  }
  return count;
}

Value index_of(const Call& call) {
  const auto [wanted] = call.bind("value");
  const Sequence& items = *call.self.get<Sequence>();
  for (std::int64_t i = 0; i < items.size(); ++i) {
    if (equal(call.heap, items[i], wanted.required())) return i;
  }
  fail("index did not find the item");
}

constexpr auto list_methods =
    std::to_array<Builtin>({{"copy", copy}, {"count", count_items}, {"index", index_of}});

Value get(const Call& call) {
  const auto [key, fallback] = call.bind("key", "default");
  const Entry* entry = find_entry(call.heap, call.self.get<Dict>()->entries(), key.required());
  return entry ? entry->value : fallback.value_or(None{});
}

template <Sequence::Kind kind>
Value view(const Call& call) {
  call.bind();
  return dict_view(call.heap, *call.self.get<Dict>(), kind);
}

constexpr auto dict_methods = std::to_array<Builtin>({
    {"copy", copy},
    {"get", get},
    {"items", view<Sequence::Kind::dict_items>},
    {"keys", view<Sequence::Kind::dict_keys>},
    {"values", view<Sequence::Kind::dict_values>},
});

Value cycle(const Call& call) {
  const std::vector<Value>& choices = call.arguments.positional;
  if (choices.empty()) fail("cycle takes at least one argument");
  return choices[(*call.self.get<Loop*>())->index() % std::ssize(choices)];
}

Value changed(const Call& call) {
  const Sequence values(call.heap.copy<Value>(call.arguments.positional), Sequence::Kind::tuple);
  return (*call.self.get<Loop*>())->changed(call.heap, values);
}

constexpr auto loop_methods = std::to_array<Builtin>({{"changed", changed}, {"cycle", cycle}});

}  // namespace

const Builtin* find_method(const Value& object, std::string_view name) {
  if (object.is<Dict>()) return find_builtin(dict_methods, name);
  if (object.is<String>()) return find_builtin(string_methods, name);
  const auto* sequence = object.get<Sequence>();
  if (sequence != nullptr && !sequence->is_dict_view()) return find_builtin(list_methods, name);
  return object.is<Loop*>() ? find_builtin(loop_methods, name) : nullptr;
}

bool is_hidden_dict_method(std::string_view name) {
  return name == "clear" || name == "pop" || name == "popitem" || name == "setdefault" ||
         name == "update";
}

}  // namespace troupe::jinja
