// Which of a checkpoint's modules went into a matrix on a device, so that adapters can find it.
#pragma once

#include <cstddef>
#include <vector>

#include "model/device/device.hpp"

namespace troupe {

struct AdaptablePiece {
  Origin origin;
  bool is_gate = false;
  int first_output = 0;  ///< In the matrix.
  int outputs = 0;
};

struct AdaptableMatrix {
  Matrix matrix{};
  int inputs = 0;
  std::vector<AdaptablePiece> pieces;
};

inline AdaptableMatrix describe_adaptable(Matrix matrix, const MatrixSpec& spec) {
  AdaptableMatrix described{matrix, static_cast<int>(spec.parts.front().cols)};
  int first = 0;
  for (std::size_t index = 0; index < spec.origins.size(); ++index) {
    const bool is_gate = index == spec.parts.size();
    const auto outputs = static_cast<int>((is_gate ? *spec.gate : spec.parts[index]).rows);
    if (const Origin& origin = spec.origins[index]; !origin.module.empty())
      described.pieces.push_back({origin, is_gate, is_gate ? 0 : first, outputs});
    first += outputs;
  }
  return described;
}

}  // namespace troupe
