// The Python values that a template computes with. Each is a view into a Heap or the inputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "text/jinja/heap.hpp"

namespace troupe::jinja {

class Loop;
class Value;
struct Builtin;
struct Entry;
struct Macro;

/// Prints as nothing, is false and empty, and fails any other use.
struct Undefined {
  std::string_view name;  ///< What was looked for.
};

struct None {};

/// An integer from JSON that has more than 64 bits. It is written as it came, and counts as a float
/// in arithmetic.
struct LongInteger {
  std::string_view digits;
  double rounded = 0;
};

struct String {
  std::string_view text;  ///< Always valid UTF-8.
  bool markup = false;    ///< From `safe` or `escape`: `+` escapes the other operand.
};

/// Evenly spaced items of an array, or evenly spaced integers, so that a slice copies nothing.
class Sequence {
 public:
  enum class Kind : std::uint8_t { list, tuple, range, dict_keys, dict_values, dict_items };

  class Iterator {
   public:
    Iterator(const Sequence& sequence, std::int64_t index) : sequence_(&sequence), index_(index) {}
    Value operator*() const;
    void operator++() { ++index_; }
    bool operator==(const Iterator&) const = default;

   private:
    const Sequence* sequence_;
    std::int64_t index_;
  };

  Sequence() = default;
  Sequence(std::span<const Value> items, Kind kind);
  static Sequence range(std::int32_t start, std::int32_t step, std::int32_t size);

  Kind kind() const { return kind_; }
  bool is_list_or_tuple() const { return kind_ == Kind::list || kind_ == Kind::tuple; }
  bool is_dict_view() const { return !is_list_or_tuple() && kind_ != Kind::range; }
  std::int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Value operator[](std::int64_t index) const;
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size_}; }

  /// Every chosen index must exist.
  Sequence slice(std::int64_t first, std::int64_t step, std::int64_t size) const;
  Sequence with_kind(Kind kind) const;
  /// Copies only if the items are not side by side already.
  std::span<const Value> contiguous(Heap& heap) const;

 private:
  const Value* items_ = nullptr;  ///< Null where each item is its own position.
  std::int32_t start_ = 0;
  std::int32_t step_ = 1;
  std::int32_t size_ = 0;
  Kind kind_ = Kind::list;
};

/// Entries with distinct keys, in the order of insertion.
struct Dict {
  const Entry* first = nullptr;
  std::size_t size = 0;

  std::span<const Entry> entries() const;
};

/// What `select`, `map` and their like return: always true, without a length, and read only once.
struct Generator {
  Sequence unread;
};

/// The one value that a template can change.
struct Namespace {
  Entry* first = nullptr;
  std::size_t size = 0;
};

/// A global function, or a method with its object.
struct Function {
  const Builtin* builtin = nullptr;
  const Value* self = nullptr;
};

class Value {
 public:
  using Data = std::variant<Undefined, None, bool, std::int64_t, double, String, Sequence, Dict,
                            Generator*, Namespace*, Loop*, const Macro*, Function, LongInteger>;

  Value() = default;
  Value(std::string_view text) : data_(String{text}) {}
  Value(const char* text) : Value(std::string_view(text)) {}
  template <class T>
    requires std::is_constructible_v<Data, T>
  Value(T data) : data_(data) {}

  template <class T>
  bool is() const {
    return std::holds_alternative<T>(data_);
  }
  /// Null for a value of another type.
  template <class T>
  const T* get() const {
    return std::get_if<T>(&data_);
  }
  std::size_t type_index() const { return data_.index(); }

  bool truthy() const;
  /// Booleans count as integers, and both as numbers.
  std::optional<std::int64_t> integer() const;
  std::optional<double> number() const;
  std::string_view type_name() const;
  /// Throws TemplateError, with the missing name, for Undefined.
  void check_defined() const;

 private:
  Data data_;
};

struct Entry {
  Value key;
  Value value;
};

inline std::span<const Entry> Dict::entries() const {
  return {first, size};
}

inline Value Sequence::operator[](std::int64_t index) const {
  const std::int64_t position = start_ + index * step_;
  return items_ != nullptr ? items_[position] : Value(position);
}

inline Value Sequence::Iterator::operator*() const {
  return (*sequence_)[index_];
}

/// Builds a sequence within the heap's limits.
class SequenceBuilder {
 public:
  explicit SequenceBuilder(Heap& heap) : heap_(heap) {}

  void add(const Value& item);
  std::int64_t size() const { return std::ssize(items_); }
  Sequence finish(Sequence::Kind kind = Sequence::Kind::list) const;

 private:
  Heap& heap_;
  std::vector<Value> items_;
};

/// The keys must be distinct.
Dict make_dict(Heap& heap, std::span<const Entry> entries);
Sequence make_tuple(Heap& heap, std::initializer_list<Value> items);

}  // namespace troupe::jinja
