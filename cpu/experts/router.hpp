// Picks the experts of one row, and weighs them.
#pragma once

#include <span>

#include "model/device/routing.hpp"

namespace troupe::cpu {

struct ChosenExpert {
  int expert = 0;
  float weight = 0;
};

/// Fails a check unless `route_row` can follow it.
void check_routing(const Routing& routing);

/// The floats that `route_row` works in.
constexpr int routing_room(const RoutingRule& rule) {
  return 2 * rule.num_experts + rule.num_groups;
}

/// Fills `chosen`, [top k], in order of id. If a logit is not finite, the weights are NaN.
void route_row(const float* logits, const Routing& routing, float* room,
               std::span<ChosenExpert> chosen);

}  // namespace troupe::cpu
