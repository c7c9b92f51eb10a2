#include "core/admission/length_predictor.hpp"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <limits>

namespace troupe {

void RecentLengths::add(SeenLength length) {
  if (std::ssize(by_age_) == capacity) {
    sorted_.erase(std::lower_bound(sorted_.begin(), sorted_.end(), by_age_.front()));
    by_age_.pop_front();
  }
  by_age_.push_back(length);
  sorted_.insert(std::upper_bound(sorted_.begin(), sorted_.end(), length), length);
}

LengthPredictor::LengthPredictor(const RecentLengths& recent, std::vector<SeenLength> running) {
  std::sort(running.begin(), running.end());
  std::vector<SeenLength> all(recent.sorted().size() + running.size());
  std::merge(recent.sorted().begin(), recent.sorted().end(), running.begin(), running.end(),
             all.begin());
  double share_longer = 1;
  for (auto num_left = std::ssize(all); const SeenLength& length : all) {
    if (length.is_whole) {
      share_longer -= share_longer / static_cast<double>(num_left);
      curve_.push_back({length.num_tokens, share_longer});
    }
    longest_ = length.num_tokens;
    --num_left;
  }
}

int LengthPredictor::predict(int num_tokens, double quantile) const {
  const auto first = std::ranges::lower_bound(curve_, num_tokens, {}, &Point::num_tokens);
  const double share_reaching = first == curve_.begin() ? 1 : std::prev(first)->share_longer;
  const auto end = std::partition_point(first, curve_.end(), [&](const Point& point) {
    return point.share_longer > share_reaching * (1 - quantile);
  });
  if (end != curve_.end()) return end->num_tokens;
  // Nothing has been seen to end there. With a heavy tail, about as much is to come as has passed.
  const auto doubled = static_cast<int>(
      std::min<std::int64_t>(2 * std::int64_t{num_tokens}, std::numeric_limits<int>::max()));
  return std::max({length_without_history, longest_, doubled});
}

}  // namespace troupe
