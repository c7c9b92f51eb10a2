// The arithmetic of a wait: what a request has ahead of it, given its tenant's load and the pace.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/queue_change.hpp"
#include "core/scheduler_config.hpp"

namespace troupe {

/// What requests that have not ended ask of a replica.
struct Load {
  std::int64_t choices = 0;
  std::int64_t assured_slots = 0;  ///< Those that the fair policy would not take from them.
  std::int64_t small_choices = 0;  ///< Of requests that the fair policy lets pass large ones.
  std::int64_t prompt_tokens = 0;
  std::int64_t output_tokens = 0;  ///< Expected.
  std::int64_t unread_prompts = 0;
  std::int64_t unread_tokens = 0;

  void add(const Load& other, int sign = 1);
};

/// A tenant's place on a replica.
struct Footing {
  struct Rival {
    Load load;
    double weight = 1;  ///< Over the tenant's own.
  };

  Load own;
  double uncached_share = 1;  ///< Of its prompts' tokens.
  std::vector<Rival> rivals;
  Pace pace;
  int room = 1;  ///< The choices that can run at once.
};

/// All times are in seconds.
class Prospect {
 public:
  /// Of a request that adds `more` to its tenant's load. Rivals count for no more than their
  /// weights entitle them to, however much they ask.
  Prospect(const SchedulerConfig& config, const Footing& footing, const Load& more);

  bool waits_for_slots() const { return waits_for_slots_; }
  /// A step in which no prompt is read.
  double step() const { return step_; }
  double time_to_first_output() const;
  double time_to_end(int length) const;
  /// For a choice that is generating already. After `num_beside` of its tokens the request has
  /// ended, and a step takes `step_after`.
  double time_to_generate(int num_tokens, int num_beside, double step_after) const;

 private:
  bool waits_for_slots_ = false;
  double first_slot_wait_ = 0;
  double last_slot_wait_ = 0;
  double own_reading_ = 0;  ///< Until its prompts are read.
  double all_reading_ = 0;  ///< Of its tenant's prompts.
  double step_ = 0;
  double mixed_step_ = 0;    ///< With the prompts of those that take the place of those that end.
  double longest_step_ = 0;  ///< With as many prompt tokens as it may take.
};

/// The length up to which an output should be in time, of equally likely `lengths`, shortest first.
/// To plan for a longer one saves more tokens from a time-out, but takes smaller and so costlier
/// steps. It gives the length at which the most tokens a second reach their clients.
int planned_length(std::span<const int> lengths, double seconds, const Pace& pace, int room);

}  // namespace troupe
