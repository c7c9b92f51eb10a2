// Spaces out the starts of choices that are alike. Started together they would all peak together,
// and leave the KV cache half empty on average; evenly spaced, the old and the young fill it.
#pragma once

#include <cstdint>
#include <span>

#include "core/admission/wave.hpp"
#include "core/kv/cache_layout.hpp"
#include "core/scheduler_config.hpp"

namespace troupe {

/// Choices that are taken to be all of one size.
struct Backlog {
  std::int64_t num_choices = 0;  ///< Running or waiting.
  int prompt_tokens = 0;         ///< A choice's share of those that are not in the cache yet.
  int output_tokens = 0;
};

/// The steps to leave between two starts; 0 where starting all that fit would finish no later.
int stagger_steps(const Backlog& backlog, const SchedulerConfig& config, const CacheLayout& layout);

/// Whether the last of the running `rivals` started too recently for `wave` to follow, should both
/// run to `max_tokens`. The smaller of the two sets the pace, so a small one never waits long.
bool starts_too_soon(const Wave& wave, std::span<const Wave> rivals, const SchedulerConfig& config,
                     const CacheLayout& layout);

}  // namespace troupe
