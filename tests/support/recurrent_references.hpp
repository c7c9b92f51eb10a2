// The ops with state done slowly in float64, each on one whole sequence, with the error that
// float32 arithmetic may add.
#pragma once

#include <cmath>
#include <numeric>
#include <vector>

#include "model/device/recurrence.hpp"
#include "tests/support/references.hpp"

namespace troupe::test {

/// `rows` is [positions, channels].
inline std::vector<Expected> convolve(const Values& rows, const ConvolutionSpec& spec) {
  const auto [channels, taps] = spec.shape;
  std::vector<Expected> results;
  for (int index = 0; index < std::ssize(rows); ++index) {
    const int channel = index % channels;
    double sum = spec.bias[channel];
    double size = std::abs(sum);
    for (int back = 0; back < taps && back * channels <= index; ++back) {
      const double term =
          double{spec.weight[channel * taps + taps - 1 - back]} * rows[index - back * channels];
      sum += term;
      size += std::abs(term);
    }
    const Expected plain{sum, (taps + 2) * rounding * size};
    results.push_back(spec.has_silu ? activate(Activation::silu, plain) : plain);
  }
  return results;
}

inline double dot(const std::vector<double>& a, const std::vector<double>& b) {
  double sum = 0;
  const double* other = b.data();
  for (const double value : a) sum += value * *other++;
  return sum;
}

/// What one head takes from one position.
struct ScanInputs {
  ScanInputs(const float* qkv, const float* gates, const ScanSpec& spec, int head) {
    const ScanShape& shape = spec.shape;
    const float* first = qkv + head / (shape.num_heads / shape.num_key_heads) * shape.key_size;
    query.assign(first, first + shape.key_size);
    key.assign(first + shape.key_width(), first + shape.key_width() + shape.key_size);
    values = qkv + 2 * shape.key_width() + head * shape.value_size;
    gain = std::log1p(std::exp(double{gates[head]} + spec.dt_bias[head]));
    decay = std::exp(-spec.rate[head] * gain);
    if (shape.kind == ScanKind::selective) return;
    gain = 1 / (1 + std::exp(-double{gates[shape.num_heads + head]}));
    const double query_length = std::sqrt((1e-6 + dot(query, query)) * shape.key_size);
    const double key_length = std::sqrt(1e-6 + dot(key, key));
    for (double& element : query) element /= query_length;
    for (double& element : key) element /= key_length;
  }

  std::vector<double> query;
  std::vector<double> key;
  const float* values;
  double gain;
  double decay;
};

/// `qkv` and `gates` are [positions, their widths]. An update only shrinks the length of the error
/// in a column of state. It adds to that two roundings for each element of the key, and 32 more, of
/// the lengths of what it adds up.
inline std::vector<Expected> scan(const Values& qkv, const Values& gates, const ScanSpec& spec) {
  const ScanShape& shape = spec.shape;
  const bool is_delta = shape.kind == ScanKind::delta_rule;
  const double step_error = (2 * shape.key_size + 32) * rounding;
  std::vector<std::vector<double>> columns(shape.value_width(),
                                           std::vector<double>(shape.key_size));
  std::vector<double> errors(shape.value_width());
  std::vector<Expected> results;
  for (int position = 0; position * shape.qkv_width() < std::ssize(qkv); ++position) {
    for (int head = 0; head < shape.num_heads; ++head) {
      const ScanInputs in(&qkv[position * shape.qkv_width()],
                          &gates[position * shape.gates_width()], spec, head);
      const double key_length = std::sqrt(dot(in.key, in.key));
      const double query_length = std::sqrt(dot(in.query, in.query));
      for (int at = 0; at < shape.value_size; ++at) {
        std::vector<double>& column = columns[head * shape.value_size + at];
        double& error = errors[head * shape.value_size + at];
        const double value = in.values[at];
        const double size = std::sqrt(dot(column, column)) + in.gain * std::abs(value) * key_length;
        error = in.decay * error + step_error * size;
        for (double& element : column) element *= in.decay;
        const double added = in.gain * (value - (is_delta ? dot(column, in.key) : 0));
        for (const double* key = in.key.data(); double& element : column) element += *key++ * added;
        const double skipped = is_delta ? 0 : spec.skip[head] * value;
        results.push_back(
            {dot(column, in.query) + skipped,
             query_length * (error + step_error * size) + 4 * rounding * std::abs(skipped)});
      }
    }
  }
  return results;
}

}  // namespace troupe::test
