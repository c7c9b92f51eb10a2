// The bound on the memory that all requests together hold for their bodies and replies.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace troupe {

struct BufferBudget {
  std::int64_t limit_bytes = 0;
  std::atomic<std::int64_t> used_bytes = 0;
};

/// One request's part of the budget, given back when it goes. Any thread may use it, one at a time.
/// `what` names the bytes in an error.
class BufferShare {
 public:
  /// A share this small is never refused, so large requests cannot shut out probes and small ones.
  static constexpr std::int64_t small_bytes = 64 << 10;

  explicit BufferShare(BufferBudget& budget) : budget_(budget) {}
  BufferShare(const BufferShare&) = delete;
  BufferShare& operator=(const BufferShare&) = delete;
  ~BufferShare() { budget_.used_bytes -= size_bytes_; }

  std::int64_t size_bytes() const { return size_bytes_; }

  /// For work under way. Throws a RequestError only if this share alone would pass the limit.
  void grow(std::int64_t num_bytes, std::string_view what);
  /// For work not yet begun. Also throws, with `queue_full`, if the other shares leave no room.
  void claim(std::int64_t num_bytes, std::string_view what);

 private:
  BufferBudget& budget_;
  std::int64_t size_bytes_ = 0;
};

}  // namespace troupe
