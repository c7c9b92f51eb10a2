// What the scheduler tells intake.
#pragma once

#include <cstdint>

namespace troupe {

/// What intake needs to know to bound the queue and to pick a replica.
struct QueueChange {
  int num_dequeued = 0;  ///< Choices that have left the queue for the first time.
  int num_ended = 0;
  bool is_short_of_kv = false;
  std::int64_t num_dequeued_tokens = 0;  ///< A prompt leaves with the first of its choices.
};

}  // namespace troupe
