// A mixture of experts done slowly in float64, with the error that float32 may add to it.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <span>
#include <vector>

#include "model/device/routing.hpp"
#include "tests/support/references.hpp"

namespace troupe::test {

/// The indices of the `count` greatest. Ties go to the lower.
inline std::vector<int> best_indices(const std::vector<double>& merits, int count) {
  std::vector<int> order(merits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int index) { return merits[index]; });
  order.resize(count);
  return order;
}

/// The weight of each expert that one row chooses.
inline std::map<int, double> route(std::span<const float> logits, const Routing& routing) {
  const RoutingRule& rule = routing.rule;
  double total = 0;
  for (const double logit : logits) total += std::exp(logit);
  std::vector<double> scores;
  std::vector<double> merits;
  for (const double logit : logits) {
    const bool is_softmax = rule.score == RoutingRule::Score::softmax;
    scores.push_back(is_softmax ? std::exp(logit) / total : 1 / (1 + std::exp(-logit)));
    merits.push_back(scores.back() + routing.bias[merits.size()]);
  }
  const int size = rule.num_experts / rule.num_groups;
  std::vector<double> groups(rule.num_groups);
  for (int group = 0; group < rule.num_groups; ++group) {
    const std::vector<double> own(&merits[group * size], &merits[group * size] + size);
    for (const int index : best_indices(own, std::min(2, size))) groups[group] += own[index];
  }
  std::vector<double> allowed(merits.size(), -INFINITY);
  for (const int group : best_indices(groups, rule.top_groups))
    std::copy_n(&merits[group * size], size, &allowed[group * size]);
  const std::vector<int> chosen = best_indices(allowed, rule.top_k);
  double sum = rule.sum_epsilon;
  for (const int expert : chosen) sum += scores[expert];
  std::map<int, double> weights;
  for (const int expert : chosen)
    weights[expert] = scores[expert] / (rule.renormalizes ? sum : 1) * routing.scales[expert];
  return weights;
}

/// down * (silu(gate * x) * (up * x)) + down_bias
struct ExpertValues {
  Values gate;  ///< [size, width], as is the next.
  Values up;
  Values down;  ///< [width, size]
  Values down_bias;

  std::vector<Expected> apply(const Values& row) const {
    const int width = static_cast<int>(row.size());
    const std::vector<Expected> gates = product(row, gate, width);
    const std::vector<Expected> ups = product(row, up, width);
    const int size = static_cast<int>(ups.size());
    Values inner;
    std::vector<double> errors;
    for (int at = 0; at < size; ++at) {
      const Expected both = times(activate(Activation::silu, gates[at]), ups[at]);
      inner.push_back(static_cast<float>(both.value));
      errors.push_back(both.tolerance + rounding * std::abs(both.value));
    }
    std::vector<Expected> results = product(inner, down, size, down_bias);
    for (int index = 0; index < width * size; ++index)
      results[index / size].tolerance += std::abs(down[index]) * errors[index % size];
    return results;
  }
};

/// A weight takes a rounding for each expert in its softmax and its sum, and 16 more.
inline std::vector<Expected> mix(const Values& rows, const Values& logits, const Routing& routing,
                                 const std::vector<ExpertValues>& experts) {
  const std::size_t count = experts.size();
  const std::size_t width = rows.size() / (logits.size() / count);
  const double weight_error = (2.0 * count + 16) * rounding;
  std::vector<Expected> results(rows.size());
  for (std::size_t row = 0; row * width < rows.size(); ++row) {
    const Values in(&rows[row * width], &rows[row * width] + width);
    for (const auto& [expert, weight] : route({&logits[row * count], count}, routing)) {
      for (Expected* sum = &results[row * width]; const Expected y : experts[expert].apply(in)) {
        sum->value += weight * y.value;
        sum->tolerance += std::abs(weight) * (y.tolerance + weight_error * std::abs(y.value));
        ++sum;
      }
    }
  }
  return results;
}

}  // namespace troupe::test
