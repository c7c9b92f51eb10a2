#include "metrics/timeline.hpp"

namespace troupe {
Duration Timeline::preempted_time() const {
  Duration total{};
  for (const TimeSpan& stall : stalls) total += stall.end - stall.start;
  return total;
}

std::optional<Duration> Timeline::mean_itl() const {
  if (num_gaps == 0) return std::nullopt;
  return gap_total / num_gaps;
}

std::optional<double> Timeline::tokens_per_second() const {
  const auto time = inference_time();
  if (!time || *time == Duration::zero()) return std::nullopt;
  return output_tokens / to_seconds(*time);
}

}  // namespace troupe
