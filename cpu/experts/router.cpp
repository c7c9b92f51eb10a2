#include "cpu/experts/router.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/support/check.hpp"

namespace troupe::cpu {
namespace {

constexpr float no_merit = -std::numeric_limits<float>::infinity();

void score(std::span<const float> logits, RoutingRule::Score kind, std::span<float> scores) {
  if (kind == RoutingRule::Score::sigmoid) {
    std::ranges::transform(logits, scores.begin(), [](float x) { return 1 / (1 + std::exp(-x)); });
    return;
  }
  const float greatest = std::ranges::max(logits);
  float sum = 0;
  for (std::size_t at = 0; at < logits.size(); ++at)
    sum += scores[at] = std::exp(logits[at] - greatest);
  for (float& each : scores) each /= sum;
}

/// The index of the first of the greatest, which then leaves the contest.
int take_best(std::span<float> merits) {
  const auto best = std::ranges::max_element(merits);
  *best = no_merit;
  return static_cast<int>(best - merits.begin());
}

float best_two(std::span<const float> merits) {
  float best = no_merit;
  float second = no_merit;
  for (const float merit : merits) {
    second = std::max(second, std::min(best, merit));
    best = std::max(best, merit);
  }
  return merits.size() > 1 ? best + second : best;
}

void keep_best_groups(std::span<float> merits, int top_groups, std::span<float> groups) {
  const std::size_t size = merits.size() / groups.size();
  for (std::size_t group = 0; group < groups.size(); ++group)
    groups[group] = best_two(merits.subspan(group * size, size));
  for (int taken = 0; taken < top_groups; ++taken) take_best(groups);
  for (std::size_t group = 0; group < groups.size(); ++group) {
    if (groups[group] != no_merit) std::ranges::fill(merits.subspan(group * size, size), no_merit);
  }
}

bool are_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace

void check_routing(const Routing& routing) {
  const RoutingRule& rule = routing.rule;
  TROUPE_CHECK(std::ssize(routing.bias) == rule.num_experts && are_finite(routing.bias));
  TROUPE_CHECK(std::ssize(routing.scales) == rule.num_experts);
  TROUPE_CHECK(rule.top_groups > 0 && rule.top_groups <= rule.num_groups);
  TROUPE_CHECK(rule.num_experts % rule.num_groups == 0);
  TROUPE_CHECK(rule.top_k > 0 &&
               rule.top_k <= rule.num_experts / rule.num_groups * rule.top_groups);
}

void route_row(const float* logits, const Routing& routing, float* room,
               std::span<ChosenExpert> chosen) {
  const RoutingRule& rule = routing.rule;
  const auto count = static_cast<std::size_t>(rule.num_experts);
  if (!are_finite({logits, count})) {
    for (int expert = 0; ChosenExpert & each : chosen)
      each = {expert++, std::numeric_limits<float>::quiet_NaN()};
    return;
  }
  const std::span scores(room, count);
  const std::span merits(room + count, count);
  score({logits, count}, rule.score, scores);
  for (std::size_t at = 0; at < count; ++at) merits[at] = scores[at] + routing.bias[at];
  if (rule.top_groups < rule.num_groups)
    keep_best_groups(merits, rule.top_groups, std::span(room + 2 * count, rule.num_groups));
  float sum = 0;
  for (ChosenExpert& each : chosen) {
    each.expert = take_best(merits);
    sum += scores[each.expert];
  }
  const float divisor = rule.renormalizes ? sum + rule.sum_epsilon : 1;
  for (ChosenExpert& each : chosen)
    each.weight = scores[each.expert] / divisor * routing.scales[each.expert];
  std::ranges::sort(chosen, {}, &ChosenExpert::expert);
}

}  // namespace troupe::cpu
