// The arithmetic and the memory traffic that a step asks of one rank, from the model's shape.
#pragma once

#include <span>
#include <vector>

#include "core/report.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe {

struct ModelWork {
  /// The attention layers that have one window.
  struct Attention {
    int window = 0;             ///< 0 is all positions.
    double flops_per_pair = 0;  ///< For a row and a position that it sees.
    double bytes_per_position = 0;
  };

  /// A layer's routed experts.
  struct Experts {
    int count = 0;
    int num_chosen = 0;
    double bytes_each = 0;
  };

  double weight_bytes = 0;  ///< That every step reads.
  EstimatedWork row;        ///< Products with weights, activations and new keys and values.
  double state_bytes = 0;   ///< Of a choice's recurrent state, which a step reads and writes.
  double head_bytes = 0;    ///< Read by a step that needs any logits.
  EstimatedWork logit_row;
  std::vector<Attention> attention;
  std::vector<Experts> experts;

  EstimatedWork of(std::span<const StepPart> parts) const;
};

}  // namespace troupe
