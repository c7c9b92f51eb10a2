// What admission knows of the choices that wait and of those that run.
#pragma once

#include <cstdint>
#include <span>

#include "core/ids.hpp"

namespace troupe {

/// Choices that compute one sequence together and fork at its end. Once they have, each is a wave
/// of one.
struct Wave {
  /// The `max_delay` of one that may be held up for any time.
  static constexpr int endless_delay = 1 << 29;

  int num_choices = 1;
  std::int64_t priority = 0;  ///< Lower is more important.
  int prompt_tokens = 0;
  int min_tokens = 0;
  int max_tokens = 0;
  bool may_end_early = true;  ///< Or else its choices run to `max_tokens`.
  bool was_scheduled = false;
  int num_positions = 0;  ///< Those that it holds when it next draws a token.
  int num_outputs = 0;    ///< The tokens that have come back from the worker.
  int num_computed = 0;   ///< Fewer than `num_positions`. For one that waits, those in the cache.
  std::span<const BlockId> table;  ///< The blocks that it has, or has found in the cache.
  int max_delay = 0;  ///< The most steps, after the one being planned, until it has caught up.

  // Of a waiting wave only.
  std::int64_t num_behind = 0;  ///< Waiting choices that are as important as its first.
};

}  // namespace troupe
