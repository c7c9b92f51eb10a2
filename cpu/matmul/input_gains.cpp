#include "cpu/matmul/input_gains.hpp"

#include <algorithm>
#include <cmath>

namespace troupe::cpu {
namespace {

// A tied head is also read as the embedding, which a gain only makes coarser.
constexpr float max_gain = 8;

float median_size(std::span<const float> sizes) {
  std::vector<float> sorted;
  for (const float size : sizes) sorted.push_back(std::abs(size));
  std::ranges::sort(sorted);
  return sorted[sorted.size() / 2];
}

}  // namespace

std::vector<float> input_gains(std::span<const float> sizes) {
  if (sizes.empty()) return {};
  const float usual = median_size(sizes);
  std::vector<float> gains;
  for (const float size : sizes) {
    float gain = 1;
    while (gain < max_gain && 2 * gain * gain * usual < std::abs(size)) gain *= 2;
    gains.push_back(gain);
  }
  if (std::ranges::max(gains) == 1) return {};
  return gains;
}

}  // namespace troupe::cpu
