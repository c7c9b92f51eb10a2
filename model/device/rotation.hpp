// The cosines and sines by which every device rotates a position's queries and keys.
#pragma once

#include <cmath>
#include <cstddef>

#include "model/device/device.hpp"

namespace troupe {

/// Writes a cosine for each of the rope's frequencies, and then a sine for each.
inline void compute_rotation(const RopeSpec& rope, int position, float* rotation) {
  const std::size_t count = rope.inverse_frequencies.size();
  for (std::size_t at = 0; at < count; ++at) {
    const float angle = static_cast<float>(position) * rope.inverse_frequencies[at];
    rotation[at] = std::cos(angle) * rope.scale;
    rotation[count + at] = std::sin(angle) * rope.scale;
  }
}

}  // namespace troupe
