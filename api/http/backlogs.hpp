// The bound on the output that the clients of all streams together have left unread.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "core/time.hpp"

namespace troupe {

/// For one thread.
class Backlogs {
 public:
  /// A client that is no further behind than this keeps up.
  static constexpr Duration tolerated_lag = std::chrono::seconds(1);

  /// One stream's. It must be set to nothing before it goes, unless the whole is not used again.
  class Entry {
   public:
    explicit Entry(std::function<void()> cut_off) : cut_off_(std::move(cut_off)) {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

   private:
    friend class Backlogs;
    std::function<void()> cut_off_;
    std::int64_t num_bytes_ = 0;
    std::optional<std::multimap<TimePoint, Entry*>::iterator> place_;
  };

  explicit Backlogs(std::int64_t limit_bytes) : limit_bytes_(limit_bytes) {}

  /// `since` is when the first of the bytes was ready. A small backlog counts as none.
  void set(Entry& entry, std::int64_t num_bytes, TimePoint since = {});

  /// Cuts off those that are furthest behind until the rest fit the limit or keep up.
  void trim(TimePoint now);

 private:
  std::int64_t limit_bytes_;
  std::int64_t total_bytes_ = 0;
  std::multimap<TimePoint, Entry*> by_age_;
};

}  // namespace troupe
