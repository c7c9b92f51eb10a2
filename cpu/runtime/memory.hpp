// Memory that is reserved at once and committed when it is first touched.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace troupe::cpu {

enum class Pages : std::uint8_t { small, huge };

/// Zeroed and aligned to its pages. Throws SetupError if the system refuses it.
class Mapping {
 public:
  Mapping() = default;
  Mapping(std::int64_t bytes, Pages pages);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }
  std::int64_t size() const { return size_; }

  /// Gives the whole pages inside a range back to the system.
  void discard(std::int64_t offset, std::int64_t bytes) const;

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(void* start) const;
  };

  std::unique_ptr<void, Unmap> whole_;
  void* data_ = nullptr;
  std::int64_t size_ = 0;
};

/// Lays allocations end to end on huge pages, so that none wastes the rest of a page.
class Arena {
 public:
  /// Zeroed, aligned to a cache line, and valid for the life of the arena.
  template <class T>
  T* allocate(std::int64_t count) {
    return static_cast<T*>(allocate_bytes(count * static_cast<std::int64_t>(sizeof(T))));
  }

 private:
  void* allocate_bytes(std::int64_t bytes);

  std::vector<Mapping> chunks_;
  std::int64_t used_in_last_ = 0;
  std::int64_t used_ = 0;
};

}  // namespace troupe::cpu
