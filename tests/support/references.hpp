// Each device op done slowly in float64, with the error that float32 arithmetic may add to it.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>
#include <vector>

#include "model/device/device.hpp"
#include "tests/support/numbers.hpp"

namespace troupe::test {

/// The mean and the variance each err by at most `width` roundings of the largest element.
inline std::vector<Expected> normalize(const Values& rows, const NormSpec& spec) {
  std::vector<Expected> results;
  const int whole = static_cast<int>(spec.weight.size());
  const int width = spec.group_size > 0 ? spec.group_size : whole;
  for (std::size_t start = 0; start < rows.size(); start += width) {
    const std::span<const float> row(&rows[start], width);
    double mean = 0;
    double variance = 0;
    double largest = 0;
    for (const double x : row) mean += spec.kind == NormKind::layer ? x / width : 0;
    for (const double x : row) variance += (x - mean) * (x - mean) / width;
    for (const double x : row) largest = std::max(largest, std::abs(x));
    const double scale = spec.kind == NormKind::none ? 1 : 1 / std::sqrt(variance + spec.epsilon);
    for (int at = 0; at < width; ++at) {
      const double bias = spec.bias.empty() ? 0 : spec.bias[start % whole + at];
      results.push_back({(row[at] - mean) * scale * spec.weight[start % whole + at] + bias,
                         (2 * width + 8) * rounding * (largest * scale + 1)});
    }
  }
  return results;
}

/// in * weights^T + bias. A chain of n multiply-adds errs by at most n roundings of the sum of the
/// terms' sizes; the bias and an unfused multiply add two more.
inline std::vector<Expected> product(const Values& in, const Values& weights, int inputs,
                                     const Values& bias = {}) {
  std::vector<Expected> results;
  const std::size_t outputs = weights.size() / inputs;
  for (std::size_t start = 0; start < in.size(); start += inputs) {
    for (std::size_t output = 0; output < outputs; ++output) {
      const float* x = &in[start];
      const float* w = &weights[output * inputs];
      double sum = bias.empty() ? 0 : bias[output];
      double size = std::abs(sum);
      for (int input = 0; input < inputs; ++input) {
        const double term = static_cast<double>(x[input]) * w[input];
        sum += term;
        size += term < 0 ? -term : term;
      }
      results.push_back({sum, (inputs + 2) * rounding * size});
    }
  }
  return results;
}

/// With twice the error to first order, which covers the rest.
inline Expected times(Expected a, Expected b) {
  return {a.value * b.value,
          2 * (a.tolerance * std::abs(b.value) + b.tolerance * std::abs(a.value))};
}

/// For any but `clamped_silu`. Apart from the square, none is steeper than 1.2 anywhere, and each
/// takes under 16 roundings.
inline Expected activate(Activation activation, Expected x, double limit = 0) {
  const double v = x.value;
  if (activation == Activation::none) return x;
  if (activation == Activation::relu) return {std::max(v, 0.0), x.tolerance};
  if (activation == Activation::relu_squared) {
    const double size = std::max(v, 0.0) + x.tolerance;
    return {v > 0 ? v * v : 0, size * (2 * x.tolerance + rounding * size)};
  }
  if (activation == Activation::sigmoid)
    return {1 / (1 + std::exp(-v)), x.tolerance + 16 * rounding};
  if (activation == Activation::soft_cap) {
    const double capped = limit * std::tanh(v / limit);
    return {capped, x.tolerance + 16 * rounding * std::abs(capped)};
  }
  const double inner = std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v);
  const double value =
      activation == Activation::silu ? v / (1 + std::exp(-v)) : v / 2 * (1 + std::tanh(inner));
  return {value, 1.2 * x.tolerance + 16 * rounding * std::abs(v)};
}

inline Expected clamped_silu(Expected gate, Expected other, double limit, double slope) {
  const double capped = std::min(gate.value, limit);
  return times(
      {capped / (1 + std::exp(-slope * capped)),
       1.2 * gate.tolerance + 16 * rounding * std::abs(capped)},
      {std::clamp(other.value, -limit, limit) + 1, other.tolerance + rounding * (limit + 1)});
}

inline int qkv_width(const AttentionShape& shape) {
  return shape.qkv_width();
}

inline Values rotate(Values qkv, const AttentionShape& shape, const Values& frequencies) {
  const int count = static_cast<int>(frequencies.size());
  for (int position = 0; position * qkv_width(shape) < std::ssize(qkv); ++position) {
    for (int head = 0; head < shape.num_heads + shape.num_kv_heads; ++head) {
      float* x = &qkv[position * qkv_width(shape) + head * shape.head_size];
      for (int at = 0; at < count; ++at) {
        const double angle = static_cast<float>(position) * frequencies[at];
        const double first = x[at] * std::cos(angle) - x[at + count] * std::sin(angle);
        x[at + count] = x[at + count] * std::cos(angle) + x[at] * std::sin(angle);
        x[at] = first;
      }
    }
  }
  return qkv;
}

/// Appends one head's output. A score errs by head size + 2 roundings of its terms' sizes, which
/// changes a share by twice that; the sums add a rounding a position. No value is larger than 2.
inline void attend_head(const Values& qkv, const AttentionShape& shape, int window, int position,
                        int head, std::vector<Expected>& results, const Values& sinks = {}) {
  const int size = shape.head_size;
  const int kv_head = head / (shape.num_heads / shape.num_kv_heads);
  const float* query = &qkv[position * qkv_width(shape) + head * size];
  std::vector<double> weighted(size);
  double* sums = weighted.data();
  double total = sinks.empty() ? 0 : std::exp(double{sinks[head]});
  double largest_size = 0;
  for (int seen = window > 0 ? std::max(0, position + 1 - window) : 0; seen <= position; ++seen) {
    const float* key = &qkv[seen * qkv_width(shape) + (shape.num_heads + kv_head) * size];
    const float* value = key + shape.num_kv_heads * size;
    double score = 0;
    double score_size = 0;
    for (int at = 0; at < size; ++at) {
      const double term = 0.125 * query[at] * key[at];
      score += term;
      score_size += term < 0 ? -term : term;
    }
    const double weight = std::exp(score);
    for (int at = 0; at < size; ++at) sums[at] += weight * value[at];
    total += weight;
    largest_size = std::max(largest_size, score_size);
  }
  const double tolerance = 2 * rounding * (2 * (size + 2) * largest_size + 2 * position + 16);
  for (const double sum : weighted) results.push_back({sum / total, tolerance});
}

inline std::vector<Expected> attend_row(const Values& qkv, const AttentionShape& shape, int window,
                                        int position, const Values& sinks = {}) {
  std::vector<Expected> results;
  for (int head = 0; head < shape.num_heads; ++head) {
    attend_head(qkv, shape, window, position, head, results, sinks);
  }
  return results;
}

/// The rows of a plain layer that attends as a latent one does: each latent is both key and value.
inline Values qkv_of_latents(const Values& queries, const Values& latents, int head_size) {
  const std::size_t rows = latents.size() / head_size;
  const std::size_t width = queries.size() / rows;
  Values qkv;
  for (std::size_t row = 0; row < rows; ++row) {
    qkv.insert(qkv.end(), &queries[row * width], &queries[row * width] + width);
    for (int copy = 0; copy < 2; ++copy)
      qkv.insert(qkv.end(), &latents[row * head_size], &latents[row * head_size] + head_size);
  }
  return qkv;
}

inline std::vector<TokenId> likeliest_first(const Values& logits) {
  std::vector<TokenId> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](TokenId a, TokenId b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  });
  return order;
}

/// Each token's probability, by sorting, in float64.
inline std::vector<double> probabilities(const Values& logits, const SampleTask& task) {
  const std::vector<TokenId> order = likeliest_first(logits);
  std::vector<double> kept;
  for (const TokenId token : order) {
    const double weight = std::exp((double{logits[token]} - logits[order[0]]) / task.temperature);
    if (weight < task.min_p || (task.top_k > 0 && std::ssize(kept) == task.top_k)) break;
    kept.push_back(weight);
  }
  const double target = task.top_p * std::accumulate(kept.begin(), kept.end(), 0.0);
  std::size_t count = 0;
  double total = 0;
  while (count < kept.size() && total < target) total += kept[count++];
  std::vector<double> results(logits.size());
  for (std::size_t index = 0; index < count; ++index) results[order[index]] = kept[index] / total;
  return results;
}

}  // namespace troupe::test
