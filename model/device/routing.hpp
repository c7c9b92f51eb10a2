// How a mixture of experts picks the experts of a row, and weighs them.
#pragma once

#include <cstdint>
#include <vector>

namespace troupe {

/// An expert's score is the softmax or the sigmoid of the router's logit. Its merit is that plus
/// its bias. The `top_k` of most merit are chosen, and ties go to the lower id. Each is weighted by
/// its score.
struct RoutingRule {
  enum class Score : std::uint8_t { softmax, sigmoid };

  int num_experts = 0;
  int top_k = 0;
  Score score = Score::softmax;
  /// Experts lie in equal runs, each as good as its two best merits together. Only those in the
  /// `top_groups` best runs can be chosen.
  int num_groups = 1;
  int top_groups = 1;
  bool renormalizes = false;  ///< Divides the weights by `sum_epsilon` plus their sum.
  float sum_epsilon = 0;

  bool operator==(const RoutingRule&) const = default;
};

struct Routing {
  RoutingRule rule;
  std::vector<float> bias;    ///< [experts]
  std::vector<float> scales;  ///< [experts]: each multiplies its expert's weight, last of all.
};

}  // namespace troupe
