// The filters that walk over a list, a dict or a string.
#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "core/support/json.hpp"
#include "text/jinja/access.hpp"
#include "text/jinja/builtins.hpp"
#include "text/jinja/compare.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/operators.hpp"
#include "text/jinja/print.hpp"
#include "text/jinja/strings.hpp"

namespace troupe::jinja {
namespace {

Value generate(Heap& heap, const Sequence& items) {
  return heap.make(Generator{items});
}

Value path_key(std::string_view part) {
  std::int64_t index = 0;
  const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), index);
  const bool numeric = error == std::errc() && end == part.data() + part.size() && index >= 0;
  return numeric ? Value(index) : Value(part);
}

/// Follows a path such as "function.name" or "parts.0", where one is given.
Value follow(Heap& heap, Value item, const Argument& path, const Argument& fallback = {}) {
  heap.charge_steps(1);
  if (!path.given()) return item;
  const auto descend = [&](const Value& key) {
    item = get_item(heap, item, key);
    if (item.is<Undefined>() && fallback.given()) item = fallback.required();
  };
  if (!path.required().is<String>()) {
    descend(path.required());
    return item;
  }
  const std::string_view text = path.text();
  heap.charge_scan(text.size());
  for (std::size_t start = 0, end = 0; end != text.size(); start = end + 1) {
    end = std::min(text.find('.', start), text.size());
    descend(path_key(text.substr(start, end - start)));
  }
  return item;
}

Value sort_key(Heap& heap, const Value& value, const Argument& case_sensitive) {
  if (case_sensitive.flag() || !value.is<String>()) return value;
  return change_case(heap, to_text(heap, value), Casing::lower);
}

/// The values in the order of their keys. Equal keys keep their order in both directions.
Sequence sorted_values(Heap& heap, std::vector<Entry>& entries, const Argument& reverse) {
  if (reverse.flag()) std::ranges::reverse(entries);
  sort_entries(heap, entries);
  if (reverse.flag()) std::ranges::reverse(entries);
  SequenceBuilder values(heap);
  for (const Entry& entry : entries) values.add(entry.value);
  return values.finish();
}

const Dict& self_dict(const Call& call) {
  call.self.check_defined();
  if (!call.self.is<Dict>()) fail("{} takes a dict, not {}", call.name, call.self.type_name());
  return *call.self.get<Dict>();
}

/// Jinja's `map` and `select` yield nothing for any false value, none included.
Sequence items_if_true(const Call& call) {
  return call.self.truthy() ? iterate(call.heap, call.self) : Sequence();
}

/// The filter or test that one argument names, with the arguments after it.
class Delegate {
 public:
  Delegate(const Call& call, std::size_t position, const Builtin* (*find)(std::string_view))
      : heap_(call.heap) {
    const auto& [positional, keywords] = call.arguments;
    const std::string_view name = to_text(heap_, positional[position]);
    builtin_ = find(name);
    if (builtin_ == nullptr) fail("{} does not support {}", call.name, quote(name));
    arguments_ = {{positional.begin() + position + 1, positional.end()}, keywords};
    heap_.charge_memory(positional.size() * sizeof(Value) + keywords.size() * sizeof(Entry));
  }

  Value operator()(const Value& item) const { return (*builtin_)(heap_, item, arguments_); }

 private:
  Heap& heap_;
  const Builtin* builtin_;
  Arguments arguments_;
};

Value count(const Call& call) {
  call.bind();
  return length(call.heap, call.self);
}

Value list(const Call& call) {
  call.bind();
  return iterate(call.heap, call.self).with_kind(Sequence::Kind::list);
}

Value first(const Call& call) {
  call.bind();
  if (call.self.is<String>()) return get_item(call.heap, call.self, 0);
  const Sequence items = iterate(call.heap, call.self);
  if (items.empty()) return Undefined{"first"};
  if (const auto* generator = call.self.get<Generator*>()) {
    (*generator)->unread = items.slice(1, 1, items.size() - 1);
  }
  return items[0];
}

Value last(const Call& call) {
  call.bind();
  if (call.self.is<String>()) return get_item(call.heap, call.self, -1);
  if (call.self.is<Generator*>()) fail("last cannot read a generator: apply list first");
  const Sequence items = iterate(call.heap, call.self);
  return items.empty() ? Undefined{"last"} : items[items.size() - 1];
}

Value reverse(const Call& call) {
  call.bind();
  if (call.self.is<String>()) return get_slice(call.heap, call.self, None{}, None{}, -1);
  const Sequence items = iterate(call.heap, call.self).with_kind(Sequence::Kind::list);
  const Sequence reversed = items.slice(items.size() - 1, -1, items.size());
  return call.self.is<Generator*>() ? reversed : generate(call.heap, reversed);
}

Value join(const Call& call) {
  const auto [between, path] = call.bind("d", "attribute");
  const std::string_view separator = to_text(call.heap, between.value_or(""));
  const Sequence items = iterate(call.heap, call.self);
  TextBuilder out(call.heap);
  for (std::int64_t i = 0; i < items.size(); ++i) {
    out << (i > 0 ? separator : "") << to_text(call.heap, follow(call.heap, items[i], path));
  }
  return out.finish();
}

Value sum(const Call& call) {
  const auto [path, start] = call.bind("attribute", "start");
  Value total = start.value_or(0);
  for (const Value& item : iterate(call.heap, call.self)) {
    total = apply(call.heap, Operator::add, total, follow(call.heap, item, path));
  }
  return total;
}

template <Operator beats>
Value extreme(const Call& call) {
  const auto [case_sensitive, path] = call.bind("case_sensitive", "attribute");
  std::optional<Entry> best;
  for (const Value& item : iterate(call.heap, call.self)) {
    const Value key = sort_key(call.heap, follow(call.heap, item, path), case_sensitive);
    if (!best || apply(call.heap, beats, key, best->key).truthy()) best = {key, item};
  }
  return best ? best->value : Undefined{call.name};
}

Value sort(const Call& call) {
  const auto [backwards, case_sensitive, path] =
      call.bind("reverse", "case_sensitive", "attribute");
  const bool named = path.given() && path.required().is<String>();
  const Sequence paths = named ? split(call.heap, path.text(), ",", -1, Side::left)
                               : make_tuple(call.heap, {path.value_or(None{})});
  std::vector<Entry> entries;
  for (const Value& item : iterate(call.heap, call.self)) {
    SequenceBuilder key(call.heap);
    for (const Value& one_path : paths) {
      key.add(sort_key(call.heap, follow(call.heap, item, {path.name, one_path}), case_sensitive));
    }
    entries.push_back({key.finish(), item});
  }
  return sorted_values(call.heap, entries, backwards);
}

Value dictsort(const Call& call) {
  const auto [case_sensitive, by, backwards] = call.bind("case_sensitive", "by", "reverse");
  const std::string_view part = by.optional_text().value_or("key");
  if (part != "key" && part != "value") fail("dictsort sorts by key or by value");
  std::vector<Entry> entries;
  for (const auto& [key, value] : self_dict(call).entries()) {
    entries.push_back({sort_key(call.heap, part == "key" ? key : value, case_sensitive),
                       make_tuple(call.heap, {key, value})});
  }
  return sorted_values(call.heap, entries, backwards);
}

Value items(const Call& call) {
  call.bind();
  if (call.self.is<Undefined>()) return generate(call.heap, {});
  return generate(call.heap, dict_view(call.heap, self_dict(call), Sequence::Kind::dict_items));
}

Value unique(const Call& call) {
  const auto [case_sensitive, path] = call.bind("case_sensitive", "attribute");
  std::unordered_set<std::string_view> seen_strings;
  std::vector<Entry> seen_others;
  SequenceBuilder kept(call.heap);
  for (const Value& item : iterate(call.heap, call.self)) {
    const Value key = sort_key(call.heap, follow(call.heap, item, path), case_sensitive);
    if (const auto* string = key.get<String>()) {
      call.heap.charge_scan(string->text.size());
      seen_strings.insert(string->text);
    } else {
      set_entry(call.heap, seen_others, key, None{});
    }
    if (std::ssize(seen_strings) + std::ssize(seen_others) > kept.size()) kept.add(item);
  }
  return generate(call.heap, kept.finish());
}

Value map(const Call& call) {
  SequenceBuilder results(call.heap);
  if (call.arguments.positional.empty()) {
    const auto [path, fallback] = call.bind("attribute", "default");
    path.required();
    for (const Value& item : items_if_true(call)) {
      results.add(follow(call.heap, item, path, fallback));
    }
  } else {
    const Delegate filter(call, 0, find_filter);
    for (const Value& item : items_if_true(call)) results.add(filter(item));
  }
  return generate(call.heap, results.finish());
}

enum class Keep : std::uint8_t { passing, failing };
enum class Subject : std::uint8_t { item, attribute };

template <Keep keep, Subject subject>
Value select(const Call& call) {
  const std::vector<Value>& positional = call.arguments.positional;
  const std::size_t test_position = subject == Subject::attribute ? 1 : 0;
  if (positional.size() < test_position) fail("{} takes the name of an attribute", call.name);
  Argument path{"attribute"};
  if (subject == Subject::attribute) path.passed = positional[0];
  std::optional<Delegate> test;
  if (positional.size() > test_position) test.emplace(call, test_position, find_test);
  SequenceBuilder kept(call.heap);
  for (const Value& item : items_if_true(call)) {
    const Value tested = follow(call.heap, item, path);
    if ((test ? (*test)(tested) : tested).truthy() == (keep == Keep::passing)) kept.add(item);
  }
  return generate(call.heap, kept.finish());
}

constexpr auto sequence_filters = std::to_array<Builtin>({
    {"count", count},
    {"dictsort", dictsort},
    {"first", first},
    {"items", items},
    {"join", join},
    {"last", last},
    {"length", count},
    {"list", list},
    {"map", map},
    {"max", extreme<Operator::greater>},
    {"min", extreme<Operator::less>},
    {"reject", select<Keep::failing, Subject::item>},
    {"rejectattr", select<Keep::failing, Subject::attribute>},
    {"reverse", reverse},
    {"select", select<Keep::passing, Subject::item>},
    {"selectattr", select<Keep::passing, Subject::attribute>},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
});

}  // namespace

const Builtin* find_sequence_filter(std::string_view name) {
  return find_builtin(sequence_filters, name);
}

}  // namespace troupe::jinja
