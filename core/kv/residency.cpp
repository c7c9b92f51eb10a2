#include "core/kv/residency.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_reuses = 4;

}  // namespace

bool Residency::picks() {
  return sample_share_ > 0 && std::bernoulli_distribution(sample_share_)(dice_);
}

std::vector<BlockStay> Residency::take_evicted(TimePoint now) {
  std::vector<BlockStay> stays;
  for (const auto& [id, change] : changes_) {
    History& history = histories_[id];
    std::vector<TimePoint>& reuses = history.reuses;
    if (change == Change::allocated) {
      history = {.allocated = now};
    } else if (change == Change::released) {
      history.released = now;
    } else if (change == Change::evicted) {
      BlockStay& stay =
          stays.emplace_back(BlockStay{now - history.allocated, now - history.released});
      for (std::size_t i = 1; i < reuses.size(); ++i)
        stay.reuse_gaps.push_back(reuses[i] - reuses[i - 1]);
    } else if (reuses.empty() || reuses.back() != now) {  // Siblings that fork are one use.
      if (reuses.size() == max_reuses) reuses.erase(reuses.begin());
      reuses.push_back(now);
    }
  }
  changes_.clear();
  return stays;
}

}  // namespace troupe
