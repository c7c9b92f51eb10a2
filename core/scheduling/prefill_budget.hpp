// Divides one step's prompt tokens among the prompts that are part-way and those that start in it.
#pragma once

#include <cstddef>
#include <vector>

#include "core/scheduler_config.hpp"

namespace troupe {

/// The first prompt is sure of half of the tokens, so every prompt ends. The rest go to
/// those that start, and then to those with the least left. So a short prompt passes a long one,
/// while prompts of one size end in order, and not all together at the last moment.
class PrefillBudget {
 public:
  /// `needs` are the tokens left of the prompts that are part-way, in order.
  PrefillBudget(int num_tokens, int max_per_prompt, std::vector<int> needs);

  /// The tokens of `needs[index]`. They never rise, and never fall if they end the prompt.
  int share(std::size_t index) const { return shares_[index]; }
  bool has_room() const { return num_unused_ + num_to_spare() > 0; }
  /// What a prompt of `need` tokens would get if it started now. With 0 it has to wait. One that
  /// `cuts_in` may take of the others' tokens however many are part-way.
  int offer(int need, bool cuts_in = false) const;
  /// Takes that offer, out of the others' shares if it must.
  void start(int need, bool cuts_in = false);

 private:
  int num_to_spare(std::size_t index) const;
  int num_to_spare() const;

  std::vector<int> needs_;
  std::vector<int> shares_;
  int max_share_;
  int num_assured_;  ///< To the first.
  int num_unused_;
  int num_unfinished_ = 0;  ///< Prompts that will still be part-way after the step.
};

/// The fewest tokens that the first prompt gets in a step, whatever starts later and however slow
/// steps become.
int least_first_share(const SchedulerConfig& config);

}  // namespace troupe
