// The bound on what one piece of work for a request may allocate.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

namespace troupe {

class WorkingMemoryExceeded : public std::bad_alloc {
 public:
  explicit WorkingMemoryExceeded(std::int64_t limit_bytes) : limit_bytes_(limit_bytes) {}

  const char* what() const noexcept override { return "the limit on working memory was reached"; }
  std::int64_t limit_bytes() const { return limit_bytes_; }

 private:
  std::int64_t limit_bytes_;
};

/// While it lives, its thread may allocate only so much more than it frees. Past that, `new` throws
/// WorkingMemoryExceeded, so wrap only work that leaves nothing half done if it throws. As it
/// goes, it returns to the system what a large piece of work has freed.
///
/// It counts what the program's `operator new` reports. That of `troupe` reports everything; in a
/// program that keeps the standard one, this does nothing.
class WorkingMemory {
 public:
  static constexpr std::int64_t no_limit = std::int64_t{1} << 62;

  /// While it lives, nothing is counted. It is for what is made once, and then serves all requests.
  class Pause {
   public:
    Pause() : paused_(std::exchange(of_this_thread, nullptr)) {}
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { of_this_thread = paused_; }

   private:
    WorkingMemory* paused_;
  };

  explicit WorkingMemory(std::int64_t limit_bytes);
  WorkingMemory(const WorkingMemory&) = delete;
  WorkingMemory& operator=(const WorkingMemory&) = delete;
  ~WorkingMemory();

  /// Negative if the work has freed more than it allocated.
  std::int64_t held_bytes() const { return held_bytes_; }

  // For `operator new` and `operator delete`.

  /// Null if this thread has none.
  static WorkingMemory* current() { return of_this_thread; }
  void require_room(std::size_t num_bytes) const;
  void count(std::int64_t change_bytes) {
    held_bytes_ += change_bytes;
    peak_bytes_ = std::max(peak_bytes_, held_bytes_);
  }

 private:
  static inline thread_local constinit WorkingMemory* of_this_thread = nullptr;

  std::int64_t limit_bytes_;
  std::int64_t held_bytes_ = 0;
  std::int64_t peak_bytes_ = 0;
};

}  // namespace troupe
