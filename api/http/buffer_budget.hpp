// The bound on the memory that all requests together hold for their bodies and replies.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "core/error.hpp"

namespace troupe {

class BufferShare;

class BufferBudget {
 public:
  explicit BufferBudget(std::int64_t limit_bytes) : limit_bytes_(limit_bytes) {}

 private:
  friend class BufferShare;

  std::vector<BufferShare*> largest_first() const;
  /// Evicts the largest shares until those that are not small fit.
  void trim();
  /// Evicts shares whose output alone is larger, if that makes all fit, and says whether they do.
  bool make_room_for(const BufferShare& newcomer);

  std::int64_t limit_bytes_;
  std::atomic<std::uint64_t> num_shares_made_ = 0;
  std::mutex mutex_;  ///< For the shares too.
  std::int64_t used_bytes_ = 0;
  std::int64_t large_bytes_ = 0;
  std::int64_t lingering_bytes_ = 0;  ///< What evicted shares claimed, and may still hold.
  std::set<BufferShare*> large_shares_;
};

/// One request's part of the budget, given back when it goes. Any thread may use it. `what` names
/// the bytes in an error.
///
/// A share that is evicted counts as given back, so its request must end. To grow it or to claim
/// more then throws. Its body may yet wait in a queue, so until it goes no new claim gets that
/// room.
class BufferShare {
 public:
  /// A share this small is never refused, so large requests cannot shut out probes and small ones.
  static constexpr std::int64_t small_bytes = 64 << 10;

  /// `on_eviction` is called on any thread, and must not use the budget.
  BufferShare(BufferBudget& budget, std::function<void()> on_eviction)
      : budget_(budget), number_(budget.num_shares_made_++), on_eviction_(std::move(on_eviction)) {}
  BufferShare(const BufferShare&) = delete;
  BufferShare& operator=(const BufferShare&) = delete;
  ~BufferShare();

  std::int64_t size_bytes() const;
  /// What to tell the client, if it has been evicted.
  std::optional<RequestError> eviction() const;

  /// For work not yet begun. It may evict larger shares that hold output. Throws a RequestError if
  /// this share alone would pass the limit, or with `queue_full` if the others leave no room.
  void claim(std::int64_t num_bytes, std::string_view what);
  /// For output under way. Once that is not small, it may evict the largest shares of any kind.
  /// Throws if this is one of them, or if this share alone would pass the limit.
  void grow(std::int64_t num_bytes, std::string_view what);
  /// Sets how much the client is slow to read, and evicts as `grow` does. The share is the larger
  /// of that and the rest, since the rest may have been set aside for those very bytes.
  void set_unread(std::int64_t num_bytes);

 private:
  friend class BufferBudget;

  // These need the budget's lock.
  std::int64_t output_bytes() const { return std::max(grown_bytes_, unread_bytes_); }
  bool holds_output() const { return output_bytes() > small_bytes; }
  /// The highest is evicted first. It goes by the larger of body and output, and then by youth: by
  /// their sum, among equal bodies the one that the model is working on would always go.
  std::pair<std::int64_t, std::uint64_t> rank() const {
    return {std::max(asked_bytes_ - grown_bytes_, output_bytes()), number_};
  }
  void require_kept() const;
  void require_room_alone(std::int64_t num_bytes, std::string_view what) const;
  void resize(std::int64_t asked_bytes, std::int64_t unread_bytes);
  void evict();

  BufferBudget& budget_;
  std::uint64_t number_;
  std::function<void()> on_eviction_;
  std::int64_t asked_bytes_ = 0;  ///< By `claim` and `grow`.
  std::int64_t grown_bytes_ = 0;
  std::int64_t unread_bytes_ = 0;
  std::int64_t size_bytes_ = 0;
  std::int64_t lingering_bytes_ = 0;
  std::optional<RequestError> eviction_;
};

}  // namespace troupe
