// The records that wait for one stat logger, bounded in bytes.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <memory>
#include <variant>

#include "metrics/stat_logger.hpp"

namespace troupe {

/// The argument of one StatLogger call. All loggers share one copy.
using StatRecord =
    std::variant<std::shared_ptr<const EngineInfo>, std::shared_ptr<const StepStats>,
                 std::shared_ptr<const RequestRecord>, std::shared_ptr<const RejectionRecord>>;

/// The memory that a queued record keeps alive.
std::size_t bytes_of(const StatRecord& record);

/// Each kind of record has room of its own, so a flood of one cannot crowd out another.
struct QueueLimits {
  std::size_t step_bytes = 4 << 20;
  std::size_t request_bytes = 16 << 20;
  std::size_t rejection_bytes = 1 << 20;
};

/// First in, first out, across all kinds.
class RecordQueue {
 public:
  explicit RecordQueue(const QueueLimits& limits);

  /// False if there is no room. A kind with nothing queued takes a record of any size.
  bool push(const StatRecord& record);
  /// The queue must not be empty.
  StatRecord pop();

  bool empty() const { return records_.empty(); }
  std::size_t size() const { return records_.size(); }
  /// Whether any kind has used more than half of its room.
  bool is_filling() const;

 private:
  struct Room {
    std::size_t limit_bytes = 0;
    std::size_t used_bytes = 0;
  };

  std::deque<StatRecord> records_;
  std::array<Room, std::variant_size_v<StatRecord>> rooms_;
};

}  // namespace troupe
