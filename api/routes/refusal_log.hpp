// The log's lines for refused requests, at a rate that no client can raise.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include "core/error.hpp"
#include "core/time.hpp"

namespace troupe {

/// Lets a burst of lines through, and then one for each interval.
class LineAllowance {
 public:
  static constexpr int burst = 20;
  static constexpr Duration interval = std::chrono::seconds(1);

  /// Nothing if this line must be skipped. Otherwise, how many were since the last that was not.
  std::optional<std::int64_t> take(TimePoint now);

 private:
  TimePoint full_at_;  ///< When a whole burst is allowed again.
  std::int64_t num_skipped_ = 0;
};

/// Any thread may use it.
class RefusalLog {
 public:
  /// `route` is a constant. Each route and status has an allowance, so no flood hides the others.
  void write(std::string_view id, std::string_view method, std::string_view route, int status,
             const RequestError& error);

 private:
  std::mutex mutex_;
  std::map<std::pair<std::string_view, int>, LineAllowance> allowances_;
};

}  // namespace troupe
