#include "text/jinja/access.hpp"

#include <algorithm>
#include <vector>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "text/jinja/builtins.hpp"
#include "text/jinja/compare.hpp"
#include "text/jinja/error.hpp"
#include "text/jinja/loop.hpp"
#include "text/jinja/strings.hpp"

namespace troupe::jinja {
namespace {

struct Selection {
  std::int64_t first = 0;
  std::int64_t step = 1;
  std::int64_t size = 0;
};

std::optional<std::int64_t> slice_bound(const Value& bound) {
  if (bound.is<None>()) return std::nullopt;
  if (!bound.integer()) fail("a slice takes integers, not {}", bound.type_name());
  return bound.integer();
}

Selection select_slice(std::int64_t size, const Value& start, const Value& stop,
                       const Value& step) {
  // A longer step selects the same items, and could overflow.
  const std::int64_t stride = std::clamp(slice_bound(step).value_or(1), -size - 1, size + 1);
  if (stride == 0) fail("the step of a slice cannot be zero");
  const std::int64_t low = stride > 0 ? 0 : -1;
  const std::int64_t high = size + low;
  const auto resolve = [&](const Value& bound, std::int64_t fallback) {
    const auto index = slice_bound(bound);
    return index ? std::clamp(*index < 0 ? *index + size : *index, low, high) : fallback;
  };
  const std::int64_t first = resolve(start, stride > 0 ? low : high);
  const std::int64_t last = resolve(stop, stride > 0 ? high : low);
  const std::int64_t distance = stride > 0 ? last - first : first - last;
  return {first, stride, distance > 0 ? (distance - 1) / std::abs(stride) + 1 : 0};
}

std::string_view select_characters(Heap& heap, std::string_view text, const Selection& chosen) {
  if (chosen.step == 1) {
    text = skip_characters(heap, text, chosen.first);
    return text.substr(0, text.size() - skip_characters(heap, text, chosen.size).size());
  }
  const Sequence characters = iterate(heap, text).slice(chosen.first, chosen.step, chosen.size);
  TextBuilder out(heap);
  for (const Value& character : characters) out << character.get<String>()->text;
  return out.finish();
}

Value get_position(Heap& heap, const Value& object, std::int64_t index) {
  const auto* string = object.get<String>();
  const auto* sequence = object.get<Sequence>();
  if (string == nullptr && (sequence == nullptr || sequence->is_dict_view())) return {};
  const std::int64_t size = length(heap, object);
  if (index < 0) index += size;
  if (index < 0 || index >= size) return {};
  if (sequence != nullptr) return (*sequence)[index];
  return select_characters(heap, string->text, {.first = index, .size = 1});
}

}  // namespace

Value get_attribute(Heap& heap, const Value& object, std::string_view name) {
  object.check_defined();
  if (const Builtin* method = find_method(object, name)) return Function{method, heap.make(object)};
  if (const auto* loop = object.get<Loop*>()) return (*loop)->attribute(heap, name);
  std::span<const Entry> entries;
  if (const auto* dict = object.get<Dict>()) {
    if (!is_hidden_dict_method(name)) entries = dict->entries();
  } else if (const auto* space = object.get<Namespace*>()) {
    entries = {(*space)->first, (*space)->size};
  }
  const Entry* entry = find_entry(heap, entries, name);
  return entry ? entry->value : Undefined{name};
}

Value get_item(Heap& heap, const Value& object, const Value& key) {
  object.check_defined();
  if (const auto* dict = object.get<Dict>()) {
    if (const Entry* entry = find_entry(heap, dict->entries(), key)) return entry->value;
  }
  if (const auto* name = key.get<String>()) return get_attribute(heap, object, name->text);
  return key.integer() ? get_position(heap, object, *key.integer()) : Value();
}

Value get_slice(Heap& heap, const Value& object, const Value& start, const Value& stop,
                const Value& step) {
  object.check_defined();
  const auto* string = object.get<String>();
  const auto* sequence = object.get<Sequence>();
  if (string == nullptr && (sequence == nullptr || sequence->is_dict_view())) {
    fail("cannot slice {}", object.type_name());
  }
  const Selection chosen = select_slice(length(heap, object), start, stop, step);
  if (sequence != nullptr) return sequence->slice(chosen.first, chosen.step, chosen.size);
  return String{select_characters(heap, string->text, chosen), string->markup};
}

void set_attribute(Heap& heap, const Value& object, std::string_view name, const Value& value) {
  if (!object.is<Namespace*>()) {
    fail("cannot set {} on {}: only a namespace can change", quote(name), object.type_name());
  }
  if (name.starts_with('_')) fail("the attribute {} starts with an underscore", quote(name));
  Namespace& space = **object.get<Namespace*>();
  if (const Entry* entry = find_entry(heap, {space.first, space.size}, name)) {
    space.first[entry - space.first].value = value;
    return;
  }
  std::vector<Entry> entries(space.first, space.first + space.size);
  entries.push_back({name, value});
  space = {heap.copy<Entry>(entries).data(), entries.size()};
}

std::int64_t length(Heap& heap, const Value& value) {
  if (const auto* string = value.get<String>()) return character_count(heap, string->text);
  if (const auto* sequence = value.get<Sequence>()) return sequence->size();
  if (const auto* dict = value.get<Dict>()) return std::ssize(dict->entries());
  if (const auto* loop = value.get<Loop*>()) return (*loop)->length(heap);
  if (!value.is<Undefined>()) fail("{} has no length", value.type_name());
  return 0;
}

Sequence iterate(Heap& heap, const Value& value) {
  if (const auto* sequence = value.get<Sequence>()) return *sequence;
  if (const auto* dict = value.get<Dict>())
    return dict_view(heap, *dict, Sequence::Kind::dict_keys);
  if (const auto* generator = value.get<Generator*>()) {
    return std::exchange((*generator)->unread, {});
  }
  if (value.is<Undefined>()) return {};
  if (!value.is<String>()) fail("{} is not iterable", value.type_name());
  SequenceBuilder characters(heap);
  for (std::string_view text = value.get<String>()->text; !text.empty(); take_character(text)) {
    characters.add(text.substr(0, first_character(text).size));
  }
  return characters.finish();
}

Sequence dict_view(Heap& heap, const Dict& dict, Sequence::Kind kind) {
  SequenceBuilder view(heap);
  for (const auto& [key, value] : dict.entries()) {
    if (kind == Sequence::Kind::dict_items) {
      view.add(make_tuple(heap, {key, value}));
    } else {
      view.add(kind == Sequence::Kind::dict_keys ? key : value);
    }
  }
  return view.finish(kind);
}

bool contains(Heap& heap, const Value& container, const Value& item) {
  if (const auto* string = container.get<String>()) {
    const auto* part = item.get<String>();
    if (part == nullptr) fail("cannot look for {} in a string", item.type_name());
    return search(heap, string->text, part->text, Side::left) != std::string_view::npos;
  }
  if (const auto* dict = container.get<Dict>()) {
    return find_entry(heap, dict->entries(), item) != nullptr;
  }
  for (const Value& candidate : iterate(heap, container)) {
    if (equal(heap, candidate, item)) return true;
  }
  return false;
}

}  // namespace troupe::jinja
