// What a simulation can meet. Each is counted by its effect, not by the attempt to cause it.
#pragma once

#include <array>
#include <cstdint>

namespace troupe::test {

enum class Hazard : std::uint8_t {
  abort_at_intake,
  abort_waiting,
  abort_in_prefill,
  abort_in_decode,
  abort_preempted,
  abort_too_late,
  slow_reader,
  slow_metrics,
  preemption,
  prefix_hit,
  fork,
  overtaking,
  yielding,
  flood,
  window_release,
  snapshot_hit,
  state_fork,
  skipped_snapshot,
  announced_eviction,
  pooled_prompt,
  deferral,
  accepted_draft,
  rejected_draft,
  state_rolled_back,
  pause,
  abort_all,
  new_runners,
  stop_string,
  dead_end,
  stuck_grammar,
  overflow,
  overflow_in_scoring,
  too_long,
  queue_overflow,
  queue_expiry,
  overload,
  throwing_logger,
  stuck_logger,
  suspension,
  drain,
  halt,
  worker_death,
  worker_stall,
  actor_death,
  actor_stall,
};

inline constexpr std::array hazard_names{
    "aborts at intake",
    "choices aborted while waiting",
    "choices aborted in prefill",
    "choices aborted in decode",
    "choices aborted while preempted",
    "aborts that came too late",
    "pauses for a slow reader",
    "pauses for a slow metrics actor",
    "preemptions, for a full KV cache",
    "requests with a cached prefix",
    "requests that forked",
    "starts ahead of a request that waited for a prompt",
    "choices that gave up their slot",
    "requests sent in the midst of a flood",
    "segments whose window had released blocks",
    "states restored from a snapshot",
    "states copied by a fork",
    "snapshots skipped for lack of blocks",
    "evictions that a KV event told of",
    "prompts that were pooled",
    "starts ahead of a request that waited for its adapter",
    "drafts accepted",
    "drafts rejected",
    "drafts rejected by a model with state",
    "pauses with requests in flight",
    "requests ended with all the others",
    "new runners, with requests in flight",
    "choices ended by a stop string",
    "choices ended by their grammar",
    "choices whose grammar had no way on",
    "choices that overflowed at a draw",
    "choices whose prompt could not be scored",
    "requests refused as too long",
    "requests refused by a full queue",
    "requests that expired in the queue",
    "requests refused since they would be late",
    "loggers that threw",
    "loggers that stuck and lost records",
    "suspensions with requests in flight",
    "drains with requests in flight",
    "requests ended by a halt",
    "requests ended by a dead worker",
    "requests ended by a stalled worker",
    "requests ended by another dead actor",
    "requests ended by another stalled actor",
};
static_assert(hazard_names.size() == static_cast<std::size_t>(Hazard::actor_stall) + 1);

struct HazardCounts {
  std::array<std::int64_t, hazard_names.size()> counts{};

  void add(Hazard hazard, std::int64_t count = 1) {
    counts[static_cast<std::size_t>(hazard)] += count;
  }
  HazardCounts& operator+=(const HazardCounts& other) {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
    return *this;
  }
};

}  // namespace troupe::test
