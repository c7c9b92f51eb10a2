// Percentiles.
#pragma once

#include <optional>
#include <vector>

namespace troupe::bench {

/// Percentiles lie on the line between the two nearest samples, as NumPy's and vLLM's do.
struct Distribution {
  double mean = 0;
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
  double max = 0;
};

/// Unset for no samples, as is the next.
std::optional<Distribution> distribution_of(std::vector<double> samples);
std::optional<double> median_of(std::vector<double> samples);

}  // namespace troupe::bench
