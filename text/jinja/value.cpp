#include "text/jinja/value.hpp"

#include <array>
#include <limits>

#include "core/support/json.hpp"
#include "text/jinja/error.hpp"

namespace troupe::jinja {
namespace {

std::int32_t narrow(std::int64_t number) {
  if (!std::in_range<std::int32_t>(number)) {
    fail("a sequence passed the limit of {}", std::numeric_limits<std::int32_t>::max());
  }
  return static_cast<std::int32_t>(number);
}

}  // namespace

Sequence::Sequence(std::span<const Value> items, Kind kind)
    : items_(items.data()), size_(narrow(std::ssize(items))), kind_(kind) {}

Sequence Sequence::range(std::int32_t start, std::int32_t step, std::int32_t size) {
  Sequence range;
  range.start_ = start;
  range.step_ = step;
  range.size_ = size;
  range.kind_ = Kind::range;
  return range;
}

Sequence Sequence::slice(std::int64_t first, std::int64_t step, std::int64_t size) const {
  Sequence part = *this;
  part.start_ = size > 0 ? narrow(start_ + first * step_) : 0;
  part.step_ = size > 1 ? narrow(step * step_) : 1;
  part.size_ = narrow(size);
  return part;
}

Sequence Sequence::with_kind(Kind kind) const {
  Sequence same_items = *this;
  same_items.kind_ = kind;
  return same_items;
}

std::span<const Value> Sequence::contiguous(Heap& heap) const {
  if (empty()) return {};
  if (items_ != nullptr && step_ == 1) return {items_ + start_, static_cast<std::size_t>(size_)};
  SequenceBuilder copy(heap);
  for (const Value& item : *this) copy.add(item);
  return {copy.finish().items_, static_cast<std::size_t>(size_)};
}

bool Value::truthy() const {
  if (const auto* flag = get<bool>()) return *flag;
  if (const auto* string = get<String>()) return !string->text.empty();
  if (const auto* sequence = get<Sequence>()) return !sequence->empty();
  if (const auto* dict = get<Dict>()) return dict->size > 0;
  if (const auto amount = number()) return *amount != 0;
  return !is<Undefined>() && !is<None>();
}

std::optional<std::int64_t> Value::integer() const {
  if (const auto* whole = get<std::int64_t>()) return *whole;
  if (const auto* flag = get<bool>()) return *flag ? 1 : 0;
  return std::nullopt;
}

std::optional<double> Value::number() const {
  if (const auto* real = get<double>()) return *real;
  if (const auto* whole = get<LongInteger>()) return whole->rounded;
  if (const auto whole = integer()) return static_cast<double>(*whole);
  return std::nullopt;
}

std::string_view Value::type_name() const {
  static constexpr std::array kinds = {"list",      "tuple",       "range",
                                       "dict_keys", "dict_values", "dict_items"};
  static constexpr std::array types = {
      "Undefined", "NoneType",  "bool",      "int",         "float", "str",      "list",
      "dict",      "generator", "Namespace", "LoopContext", "Macro", "function", "int"};
  static_assert(types.size() == std::variant_size_v<Data>);
  const auto* sequence = get<Sequence>();
  return sequence ? kinds[static_cast<std::size_t>(sequence->kind())] : types[type_index()];
}

void Value::check_defined() const {
  const auto* undefined = get<Undefined>();
  if (undefined == nullptr) return;
  fail("{} is undefined", undefined->name.empty() ? "a value" : quote(undefined->name));
}

void SequenceBuilder::add(const Value& item) {
  heap_.charge_growth(sizeof(item));
  items_.push_back(item);
}

Sequence SequenceBuilder::finish(Sequence::Kind kind) const {
  return Sequence(heap_.copy_charged<Value>(items_), kind);
}

Dict make_dict(Heap& heap, std::span<const Entry> entries) {
  return {heap.copy(entries).data(), entries.size()};
}

Sequence make_tuple(Heap& heap, std::initializer_list<Value> items) {
  return Sequence(heap.copy(std::span(items.begin(), items.end())), Sequence::Kind::tuple);
}

}  // namespace troupe::jinja
