// The settings of one replica's scheduler.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/cache_groups.hpp"
#include "core/time.hpp"

namespace troupe {

enum class AdmissionPolicy : std::uint8_t {
  forecast,    ///< Admits what is predicted to fit until it ends.
  optimistic,  ///< Admits whatever fits now.
};

enum class SchedulingPolicy : std::uint8_t {
  fair,      ///< Tenants share the engine by weight, and a tenant's requests share its part.
  fcfs,      ///< In order of arrival.
  priority,  ///< By the request's priority, and then in order of arrival.
};

/// The least that a step's prompt tokens are cut down to, for the sake of streams.
struct Pacing {
  Duration min_time = std::chrono::milliseconds(50);  ///< A reader notices no shorter gap.
  int min_tokens = 32;                                ///< Matrix products run poorly on fewer rows.
};

/// While from `first` to `last` choices decode, each gets at most `max_drafts`.
struct DraftCap {
  int first = 0;
  int last = 0;
  int max_drafts = 0;
};

struct Speculation {
  int max_drafts = 0;  ///< For a choice in a step.
  /// All that are offered are checked, if there is room. Otherwise only those that save time are.
  bool is_fixed = false;
  std::vector<DraftCap> caps;
};

struct SchedulerConfig {
  int num_blocks = 0;
  int block_size = 16;
  int max_num_seqs = 0;            ///< Slots. At most the token budget, so that all can decode.
  int max_num_batched_tokens = 0;  ///< The token budget of a step.
  int max_steps_in_flight = 1;     ///< 1 or 2.
  bool enable_prefix_caching = true;
  AdmissionPolicy admission = AdmissionPolicy::forecast;
  std::optional<Duration> max_queue_time;  ///< For a request none of whose choices has started.
  std::uint64_t hash_seed = 0;  ///< Secret, so that nobody can prepare prefixes that collide.
  /// The most tokens of one prompt in a step, unless its choice is the only one. 0 is no limit.
  int long_prefill_token_threshold = 0;
  std::optional<Pacing> pacing;  ///< Unset, the time that steps take changes no plan.
  CacheGroups cache_groups{CacheGroup{}};
  int snapshot_interval = 256;  ///< Positions between the rolling snapshots of a recurrent state.
  SchedulingPolicy policy = SchedulingPolicy::fair;
  double kv_sample_share = 0;        ///< Of the blocks, those whose stay in the cache is measured.
  bool reads_prompts_whole = false;  ///< None is cut, and none is cached.
  int max_loras = 0;                 ///< Adapters among the choices that hold a slot.
  bool kv_events = false;            ///< Whether changes to the prefix cache are noted.
  std::optional<Speculation> speculation;  ///< It needs `max_steps_in_flight` to be 1.
};

}  // namespace troupe
