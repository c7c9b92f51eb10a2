// The memory and the budget of one rendering.
#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

#include "text/jinja/limits.hpp"

namespace troupe::jinja {

/// Frees everything at once when it ends. Values are therefore plain views that are cheap to copy,
/// a cycle cannot leak, and no destructor recurses. Passing a limit throws TemplateError.
class Heap {
 public:
  explicit Heap(const Limits& limits) : limits_(limits) {}

  int max_nesting() const { return limits_.nesting; }
  std::size_t steps() const { return steps_; }
  std::size_t memory_bytes() const { return memory_bytes_; }

  void charge_steps(std::size_t steps) {
    steps_ += steps;
    if (steps_ > limits_.steps) fail_steps();
  }
  void charge_scan(std::size_t bytes) { charge_steps(1 + bytes / 16); }
  void charge_memory(std::size_t bytes);
  /// For what is added to a vector or a string, which holds it twice each time that it moves: to a
  /// larger buffer, and in the end by `copy_charged`.
  void charge_growth(std::size_t bytes) { charge_memory(2 * bytes); }
  void check_text_size(std::size_t bytes) const;

  template <class T>
  T* make(const T& object) {
    return copy(std::span<const T>(&object, 1)).data();
  }

  template <class T>
  std::span<T> copy(std::span<const T> items) {
    charge_memory(items.size_bytes());
    return copy_charged(items);
  }

  /// For a builder, which has called charge_growth as it grew.
  template <class T>
  std::span<T> copy_charged(std::span<const T> items) {
    T* start = allocate<T>(items.size());
    std::uninitialized_copy(items.begin(), items.end(), start);
    return {start, items.size()};
  }

  /// Default values, to be filled in place.
  template <class T>
  std::span<T> make_array(std::size_t size) {
    charge_memory(size * sizeof(T));
    T* start = allocate<T>(size);
    std::uninitialized_value_construct_n(start, size);
    return {start, size};
  }

  /// Writes behind `head` where an earlier call left room, so that a template which grows a string
  /// or a list once per message stays linear. No existing view changes.
  template <class T>
  std::span<const T> concatenate(std::span<const T> head, std::span<const T> tail) {
    static_assert(std::is_trivially_copyable_v<T>);
    if (head.empty() || tail.empty()) return head.empty() ? tail : head;
    const std::byte* start = join(std::as_bytes(head), std::as_bytes(tail), alignof(T));
    return {reinterpret_cast<const T*>(start), head.size() + tail.size()};
  }

  std::string_view store(std::string_view text);
  std::string_view concatenate(std::string_view head, std::string_view tail);

  /// Counts one level of recursion for as long as it lives.
  class Descent {
   public:
    explicit Descent(Heap& heap);
    Descent(const Descent&) = delete;
    Descent& operator=(const Descent&) = delete;
    ~Descent() { --heap_.depth_; }

   private:
    Heap& heap_;
  };

 private:
  template <class T>
  T* allocate(std::size_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    return count == 0 ? nullptr : static_cast<T*>(arena_.allocate(count * sizeof(T), alignof(T)));
  }

  [[noreturn]] void fail_steps() const;
  const std::byte* join(std::span<const std::byte> head, std::span<const std::byte> tail,
                        std::size_t alignment);

  Limits limits_;
  std::size_t steps_ = 0;
  std::size_t memory_bytes_ = 0;
  int depth_ = 0;
  std::pmr::monotonic_buffer_resource arena_;
  /// By the address where it starts, the unused room behind each result of `concatenate`.
  std::unordered_map<const std::byte*, std::span<std::byte>> room_;
};

/// Builds text within the heap's limits.
class TextBuilder {
 public:
  explicit TextBuilder(Heap& heap) : heap_(heap) {}

  TextBuilder& operator<<(std::string_view text);
  TextBuilder& operator<<(char byte) { return *this << std::string_view(&byte, 1); }

  Heap& heap() const { return heap_; }
  /// A view that lasts as long as the heap.
  std::string_view finish() const;
  std::string release() { return std::move(text_); }

 private:
  Heap& heap_;
  std::string text_;
};

}  // namespace troupe::jinja
