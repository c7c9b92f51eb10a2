#include "text/jinja/heap.hpp"

#include <algorithm>

#include "text/jinja/error.hpp"

namespace troupe::jinja {

void Heap::fail_steps() const {
  fail("the rendering passed the limit of {} steps", limits_.steps);
}

void Heap::charge_memory(std::size_t bytes) {
  if (bytes > limits_.memory_bytes - memory_bytes_) {
    fail("the rendering passed the memory limit of {} bytes", limits_.memory_bytes);
  }
  memory_bytes_ += bytes;
  charge_scan(bytes);
}

void Heap::check_text_size(std::size_t bytes) const {
  if (bytes > limits_.text_bytes) {
    fail("the text passed the output limit of {} bytes", limits_.text_bytes);
  }
}

std::string_view Heap::store(std::string_view text) {
  const std::span<const char> stored = copy(std::span<const char>(text));
  return {stored.data(), stored.size()};
}

std::string_view Heap::concatenate(std::string_view head, std::string_view tail) {
  check_text_size(head.size() + tail.size());
  const auto joined = concatenate(std::span<const char>(head), std::span<const char>(tail));
  return {joined.data(), joined.size()};
}

const std::byte* Heap::join(std::span<const std::byte> head, std::span<const std::byte> tail,
                            std::size_t alignment) {
  if (auto entry = room_.extract(head.data() + head.size());
      entry && entry.mapped().size() > tail.size()) {
    charge_scan(tail.size());
    std::ranges::copy(tail, entry.mapped().begin());
    entry.mapped() = entry.mapped().subspan(tail.size());
    entry.key() = entry.mapped().data();
    room_.insert(std::move(entry));
    return head.data();
  }
  // A shorter result is cheaper to copy again than to keep track of.
  constexpr std::size_t min_growing_bytes = 512;
  constexpr std::size_t closing_tag_bytes = 64;
  const std::size_t size = head.size() + tail.size();
  const std::size_t room = size < min_growing_bytes ? 0 : head.size() / 2 + closing_tag_bytes;
  charge_memory(size + room);
  auto* start = static_cast<std::byte*>(arena_.allocate(size + room, alignment));
  std::byte* end = std::ranges::copy(tail, std::ranges::copy(head, start).out).out;
  if (room > 0) room_.emplace(end, std::span(end, room));
  return start;
}

Heap::Descent::Descent(Heap& heap) : heap_(heap) {
  if (heap.depth_ == max_evaluation_depth) {
    fail("values or calls nest deeper than the limit of {}", max_evaluation_depth);
  }
  heap.charge_steps(1);
  ++heap.depth_;
}

TextBuilder& TextBuilder::operator<<(std::string_view text) {
  heap_.check_text_size(text_.size() + text.size());
  heap_.charge_growth(text.size());
  text_ += text;
  return *this;
}

std::string_view TextBuilder::finish() const {
  const std::span<const char> stored = heap_.copy_charged(std::span<const char>(text_));
  return {stored.data(), stored.size()};
}

}  // namespace troupe::jinja
