#include "text/jinja/compare.hpp"

#include <algorithm>
#include <list>

#include "text/jinja/error.hpp"

namespace troupe::jinja {
namespace {

bool equal_text(Heap& heap, std::string_view left, std::string_view right) {
  heap.charge_scan(left.size() == right.size() ? left.size() : 0);
  return left == right;
}

/// A long double holds every 64-bit integer exactly, which a double does not.
long double exact(const Value& number) {
  if (const auto whole = number.integer()) return static_cast<long double>(*whole);
  return *number.number();
}

std::int64_t common_prefix(Heap& heap, const Sequence& left, const Sequence& right) {
  const Heap::Descent descent(heap);
  const std::int64_t size = std::min(left.size(), right.size());
  std::int64_t index = 0;
  while (index < size && equal(heap, left[index], right[index])) ++index;
  return index;
}

bool equal_dicts(Heap& heap, const Dict& left, const Dict& right) {
  const Heap::Descent descent(heap);
  if (left.size != right.size) return false;
  return left.first == right.first || std::ranges::all_of(left.entries(), [&](const Entry& entry) {
           const Entry* other = find_entry(heap, right.entries(), entry.key);
           return other != nullptr && equal(heap, entry.value, other->value);
         });
}

template <class T>
bool same_object(const Value& left, const Value& right) {
  return left.is<T>() && *left.get<T>() == *right.get<T>();
}

}  // namespace

bool equal(Heap& heap, const Value& left, const Value& right) {
  if (left.is<String>() && right.is<String>()) {
    return equal_text(heap, left.get<String>()->text, right.get<String>()->text);
  }
  heap.charge_steps(1);
  if (left.number() && right.number()) return exact(left) == exact(right);
  if (left.type_index() != right.type_index()) return false;
  if (const auto* sequence = left.get<Sequence>()) {
    const Sequence& other = *right.get<Sequence>();
    return sequence->kind() == other.kind() && sequence->size() == other.size() &&
           common_prefix(heap, *sequence, other) == other.size();
  }
  if (const auto* dict = left.get<Dict>()) return equal_dicts(heap, *dict, *right.get<Dict>());
  return left.is<Undefined>() || left.is<None>() || same_object<Generator*>(left, right) ||
         same_object<Namespace*>(left, right) || same_object<Loop*>(left, right) ||
         same_object<const Macro*>(left, right);
}

std::partial_ordering order(Heap& heap, const Value& left, const Value& right) {
  const Heap::Descent descent(heap);
  left.check_defined();
  right.check_defined();
  if (left.number() && right.number()) return exact(left) <=> exact(right);
  if (left.is<String>() && right.is<String>()) {
    const std::string_view first = left.get<String>()->text;
    const std::string_view second = right.get<String>()->text;
    heap.charge_scan(std::min(first.size(), second.size()));
    return first <=> second;  // UTF-8 bytes sort as their code points do.
  }
  const auto* first = left.get<Sequence>();
  const auto* second = right.get<Sequence>();
  if (first == nullptr || second == nullptr || first->kind() != second->kind()) {
    fail("cannot order {} and {}", left.type_name(), right.type_name());
  }
  const std::int64_t index = common_prefix(heap, *first, *second);
  if (index == first->size() || index == second->size()) return first->size() <=> second->size();
  return order(heap, (*first)[index], (*second)[index]);
}

const Entry* find_entry(Heap& heap, std::span<const Entry> entries, const Value& key) {
  for (const Entry& entry : entries) {
    if (equal(heap, entry.key, key)) return &entry;
  }
  return nullptr;
}

void set_entry(Heap& heap, std::vector<Entry>& entries, const Value& key, const Value& value) {
  const auto* sequence = key.get<Sequence>();
  if (key.is<Dict>() || (sequence != nullptr && sequence->kind() == Sequence::Kind::list)) {
    fail("a {} cannot be a key", key.type_name());
  }
  if (const Entry* entry = find_entry(heap, entries, key)) {
    entries[entry - entries.data()].value = value;
  } else {
    entries.push_back({key, value});
  }
}

void sort_entries(Heap& heap, std::vector<Entry>& entries) {
  // The caller's vector, and the list.
  heap.charge_growth(entries.size() * sizeof(Entry));
  // With clang, std::stable_sort from libstdc++ 12 gives a deprecation warning.
  std::list<Entry> sorted(entries.begin(), entries.end());
  sorted.sort([&](const Entry& left, const Entry& right) {
    return std::is_lt(order(heap, left.key, right.key));
  });
  std::ranges::copy(sorted, entries.begin());
}

}  // namespace troupe::jinja
