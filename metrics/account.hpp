// Where time and work went, and who pays for them. docs/accounting.md defines each part.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "core/time.hpp"

namespace troupe {

/// A whole, split into a part for each value of an enumeration.
template <class Key, class Value, std::size_t Count>
struct Split {
  std::array<Value, Count> parts{};

  static constexpr std::array<Key, Count> keys() {
    std::array<Key, Count> all{};
    for (std::size_t i = 0; i < Count; ++i) all[i] = static_cast<Key>(i);
    return all;
  }

  Value& operator[](Key key) { return parts[static_cast<std::size_t>(key)]; }
  Value operator[](Key key) const { return parts[static_cast<std::size_t>(key)]; }
  Value total() const { return std::accumulate(parts.begin(), parts.end(), Value{}); }
  Split& operator+=(const Split& other) {
    for (std::size_t i = 0; i < Count; ++i) parts[i] += other.parts[i];
    return *this;
  }
  bool operator==(const Split&) const = default;
};

/// What a moment of a choice's life was spent on.
enum class TimeCause : std::uint8_t {
  intake,
  waiting_for_slot,
  waiting_for_kv,
  preempted,
  own,
  others_prefill,
  others_decode,
  engine,
};

constexpr std::string_view name_of(TimeCause cause) {
  constexpr std::array names{"intake", "waiting_for_slot", "waiting_for_kv", "preempted",
                             "own",    "others_prefill",   "others_decode",  "engine"};
  return names[static_cast<std::size_t>(cause)];
}

/// Whole microseconds, which sum to the choice's `e2e_time`.
using Breakdown = Split<TimeCause, Duration, 8>;

/// What became of a position that was computed.
enum class Fate : std::uint8_t { delivered, abandoned, recomputed, discarded, draft_rejected };

constexpr std::string_view name_of(Fate fate) {
  constexpr std::array names{"delivered", "abandoned", "recomputed", "discarded", "draft_rejected"};
  return names[static_cast<std::size_t>(fate)];
}

using WorkTokens = Split<Fate, std::int64_t, 5>;

/// A step that checked a choice's drafts.
struct DraftCheck {
  int num_drafted = 0;
  int num_accepted = 0;  ///< Never the token that follows them.
};

/// The sum of such steps.
struct DraftCounts {
  std::int64_t num_drafted = 0;
  std::vector<std::int64_t> steps_by_accepted;  ///< It ends at the most that any step accepted.

  void add(DraftCheck check);
  DraftCounts& operator+=(const DraftCounts& other);
  std::int64_t num_steps() const;
  std::int64_t num_accepted() const;
};

/// The time that another request cost this one.
struct Delay {
  std::string id;
  std::string tenant;
  Duration time{};
};

/// The choice of one prompt that finished last.
struct Straggler {
  int index = 0;
  Duration idle_slot_time{};  ///< From each sibling's finish to its own, summed.
};

/// A share of a replica. The shares of all requests sum to what the replica used.
struct Bill {
  Duration device_time{};
  double kv_block_seconds = 0;

  Bill& operator+=(const Bill& other) {
    device_time += other.device_time;
    kv_block_seconds += other.kv_block_seconds;
    return *this;
  }
};

/// What one tenant used in a step, or between steps.
struct TenantUse {
  std::string tenant;
  std::int64_t prompt_tokens = 0;  ///< Each prompt once, when its request is accepted.
  std::int64_t output_tokens = 0;
  Bill bill;
};

}  // namespace troupe
