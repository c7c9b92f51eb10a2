#include "metrics/history/sketch.hpp"

#include <algorithm>

namespace troupe {
namespace {

/// Bin i holds (growth^(i-1), growth^i] ticks, and stands for the value whose relative distance
/// from both ends is (growth - 1) / (growth + 1) = 0.4%. From 1 µs to an hour takes 2,762 bins.
constexpr double growth = 1.008;
constexpr std::int32_t bin_of_zero = -1;

std::int32_t bin_index(Duration sample) {
  if (sample <= Duration::zero()) return bin_of_zero;
  return static_cast<std::int32_t>(std::ceil(std::log(sample.count()) / std::log(growth)));
}

Duration bin_value(std::int32_t index) {
  if (index == bin_of_zero) return {};
  return Duration(std::llround(2 * std::pow(growth, index) / (growth + 1)));
}

}  // namespace

void Sketch::add(Duration sample, std::int64_t count) {
  add_to_bin(bin_index(sample), count);
  count_ += count;
  sum_ += static_cast<double>(sample.count()) * count;
  min_ = std::min(min_, sample);
  max_ = std::max(max_, sample);
}

Sketch& Sketch::operator+=(const Sketch& other) {
  for (const Bin& bin : other.bins_) add_to_bin(bin.index, bin.count);
  count_ += other.count_;
  sum_ += other.sum_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
  return *this;
}

Duration Sketch::quantile(double fraction) const {
  // The subtrahend keeps a whole product, such as 0.07 × 100, from rounding up.
  const auto rank = static_cast<std::int64_t>(std::ceil(fraction * count_ - 1e-9));
  if (rank >= count_) return max_;
  std::int64_t seen = 0;
  for (const Bin& bin : bins_) {
    seen += bin.count;
    if (seen >= rank) return std::clamp(bin_value(bin.index), min_, max_);
  }
  return max_;
}

void Sketch::add_to_bin(std::int32_t index, std::uint32_t count) {
  auto bin = std::ranges::lower_bound(bins_, index, {}, &Bin::index);
  if (bin == bins_.end() || bin->index != index) bin = bins_.insert(bin, {index, 0});
  bin->count += count;
}

}  // namespace troupe
