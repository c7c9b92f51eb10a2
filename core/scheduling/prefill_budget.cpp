#include "core/scheduling/prefill_budget.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace troupe {
namespace {

/// A prompt that is part-way holds a slot and a claim on blocks, so only a few start early.
constexpr int max_unfinished_prompts = 4;

}  // namespace

PrefillBudget::PrefillBudget(int num_tokens, int max_per_prompt, std::vector<int> needs)
    : needs_(std::move(needs)),
      shares_(needs_.size()),
      max_share_(std::min(num_tokens, max_per_prompt)),
      num_assured_(num_tokens - num_tokens / 2),
      num_unused_(num_tokens) {
  const auto give = [this](std::size_t index, int most) {
    const int more = std::min(most, std::min(needs_[index], max_share_) - shares_[index]);
    shares_[index] += more;
    num_unused_ -= more;
  };
  if (!needs_.empty()) give(0, num_assured_);
  std::vector<std::size_t> order(needs_.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  std::ranges::sort(order, {},
                    [this](std::size_t index) { return std::pair(needs_[index], index); });
  for (const std::size_t index : order) {
    give(index, num_unused_);
    if (shares_[index] < needs_[index]) ++num_unfinished_;
  }
}

int PrefillBudget::offer(int need, bool cuts_in) const {
  const int most = std::min({need, max_share_, num_unused_ + num_to_spare()});
  const bool may_take_from_others =
      cuts_in || most == need || num_unfinished_ < max_unfinished_prompts;
  return may_take_from_others ? most : std::min(most, num_unused_);
}

void PrefillBudget::start(int need, bool cuts_in) {
  const int num_tokens = offer(need, cuts_in);
  if (num_tokens < need) ++num_unfinished_;
  for (std::size_t index = shares_.size(); index-- > 0 && num_unused_ < num_tokens;) {
    const int taken = std::min(num_to_spare(index), num_tokens - num_unused_);
    shares_[index] -= taken;
    num_unused_ += taken;
  }
  num_unused_ -= num_tokens;
}

int PrefillBudget::num_to_spare(std::size_t index) const {
  if (shares_[index] == needs_[index]) return 0;
  return std::max(0, shares_[index] - (index == 0 ? num_assured_ : 0));
}

int PrefillBudget::num_to_spare() const {
  int total = 0;
  for (std::size_t index = 0; index < shares_.size(); ++index) total += num_to_spare(index);
  return total;
}

int least_first_share(const SchedulerConfig& config) {
  int num_tokens = config.max_num_batched_tokens - (config.max_num_seqs - 1);
  if (config.pacing) num_tokens = std::min(num_tokens, config.pacing->min_tokens);
  const int half = num_tokens - num_tokens / 2;
  const int threshold = config.long_prefill_token_threshold;
  return threshold > 0 ? std::min(half, threshold) : half;
}

}  // namespace troupe
