// What the scheduler tells intake.
#pragma once

#include <cstdint>
#include <vector>

#include "core/ids.hpp"
#include "core/time.hpp"

namespace troupe {

/// What recent steps have cost, in seconds. All are 0 until one has been measured.
struct Pace {
  double step = 0;     ///< Whatever it computes.
  double decode = 0;   ///< Each token.
  double prefill = 0;  ///< Each token.
};

/// A choice has left the queue for the first time.
struct Dequeued {
  RequestId request{};
  int prompt_tokens = 0;  ///< A prompt leaves with the first of its choices.
};

struct PromptRead {
  RequestId request{};
  int num_tokens = 0;
  int num_computed = 0;  ///< The others were cached.
};

struct ChoiceEnd {
  RequestId request{};
  int num_outputs = 0;
  bool is_whole = false;  ///< It ended by itself.
};

/// What intake needs to know to bound the queue, to pick a replica, and to foresee a wait.
struct QueueChange {
  std::vector<Dequeued> dequeued;
  std::vector<PromptRead> read;
  std::vector<ChoiceEnd> ended;
  bool is_short_of_kv = false;
  /// The choices that can run at once: the slots, or those that are taken if no more may start.
  int room = 0;
  Pace pace;
  std::int64_t num_steps = 0;  ///< That had landed by `time`.
  TimePoint time;
};

}  // namespace troupe
