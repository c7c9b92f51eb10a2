#include "tools/bench/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace troupe::bench {

std::optional<Distribution> distribution_of(std::vector<double> samples) {
  if (samples.empty()) return std::nullopt;
  std::ranges::sort(samples);
  const auto count = static_cast<double>(samples.size());
  const auto quantile = [&](double share) {
    const double place = share * (count - 1);
    const auto below = static_cast<std::size_t>(place);
    return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                     place - std::floor(place));
  };
  return Distribution{std::reduce(samples.begin(), samples.end()) / count, quantile(0.5),
                      quantile(0.9), quantile(0.99), samples.back()};
}

std::optional<double> median_of(std::vector<double> samples) {
  const std::optional<Distribution> distribution = distribution_of(std::move(samples));
  return distribution ? std::optional(distribution->p50) : std::nullopt;
}

}  // namespace troupe::bench
