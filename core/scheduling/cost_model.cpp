#include "core/scheduling/cost_model.hpp"

#include <algorithm>

namespace troupe {

double CostRates::of(std::span<const StepPart> parts) const {
  double total = step;
  for (const StepPart& part : parts) total += of(part);
  return total;
}

std::vector<Duration> CostRates::divide(std::span<const StepPart> parts, Duration time) const {
  std::vector<Duration> shares(parts.size());
  if (parts.empty()) return shares;
  const double whole = of(parts);
  const double each = (whole > 0 ? step : 1) / static_cast<double>(parts.size());
  const double scale = static_cast<double>(time.count()) / (whole > 0 ? whole : 1);
  Duration left = time;
  for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
    const Duration share(static_cast<Duration::rep>((each + of(parts[i])) * scale));
    left -= shares[i] = std::min(share, left);
  }
  shares.back() = left;
  return shares;
}

void CostModel::note(std::span<const StepPart> parts, Duration time) {
  double rows = 0;
  for (const StepPart& part : parts) rows += part.num_rows;
  count_ += 1;
  rows_ += rows;
  rows_squared_ += rows * rows;
  time_ += to_seconds(time);
  rows_by_time_ += rows * to_seconds(time);
  const double spread = count_ * rows_squared_ - rows_ * rows_;
  const double slope = spread > 0 ? (count_ * rows_by_time_ - rows_ * time_) / spread : 0;
  rates_.row = std::clamp(slope, 0.0, time_ / rows_);
  rates_.step = std::max(0.0, time_ - rates_.row * rows_) / count_;
}

}  // namespace troupe
