#include "model/layers/pooler.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/support/check.hpp"

namespace troupe {
namespace {

/// As in torch, a vector of zeros stays one.
void make_unit_length(std::span<float> values) {
  double squares = 0;
  for (const double value : values) squares += value * value;
  const double scale = 1 / std::max(std::sqrt(squares), 1e-12);
  for (float& value : values) value = static_cast<float>(value * scale);
}

void take_softmax(std::span<float> values) {
  const float greatest = std::ranges::max(values);
  double sum = 0;
  for (float& value : values) {
    value = std::exp(value - greatest);
    sum += value;
  }
  for (float& value : values) value = static_cast<float>(value / sum);
}

void apply_finish(Finish finish, std::span<float> values) {
  if (finish == Finish::unit_length) make_unit_length(values);
  if (finish == Finish::softmax) take_softmax(values);
  if (finish != Finish::sigmoid) return;
  for (float& value : values) value = 1 / (1 + std::exp(-value));
}

bool are_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace

Pooler::Pooler(Device& device, PoolerSpec spec, std::vector<Matrix> head, int hidden_size,
               int max_rows)
    : device_(device),
      spec_(std::move(spec)),
      head_(std::move(head)),
      num_outputs_(head_.empty() ? hidden_size : spec_.head.back().outputs),
      max_rows_(max_rows) {
  for (std::size_t at = 0; at <= head_.size(); ++at) {
    buffers_.push_back(device.allocate(max_rows, at == 0 ? hidden_size : spec_.head[at - 1].outputs,
                                       at == head_.size() ? Precision::float32 : Precision::usual));
  }
}

std::vector<std::shared_ptr<const Pooled>> Pooler::read_out(Buffer hidden,
                                                            std::span<const ReadOut> read_outs) {
  runs_.clear();
  for (const ReadOut& read_out : read_outs) add_runs(read_out);
  const std::vector<float> outputs = run_head(hidden);
  std::vector<std::shared_ptr<const Pooled>> answers;
  answers.reserve(read_outs.size());
  std::span<const float> rest = outputs;
  for (const ReadOut& read_out : read_outs) {
    const std::size_t rows = is_by_token(read_out.pooling.task) ? read_out.num_rows : 1;
    answers.push_back(finish(rest.first(rows * num_outputs_), read_out.pooling));
    rest = rest.subspan(rows * num_outputs_);
  }
  return answers;
}

void Pooler::add_runs(const ReadOut& read_out) {
  const int first = read_out.first_row;
  const int count = read_out.num_rows;
  if (is_by_token(read_out.pooling.task)) {
    for (int row = first; row < first + count; ++row) runs_.push_back({row, 1});
  } else if (spec_.summary == Summary::mean) {
    runs_.push_back({first, count});
  } else {
    runs_.push_back({spec_.summary == Summary::first ? first : first + count - 1, 1});
  }
}

std::vector<float> Pooler::run_head(Buffer hidden) {
  std::vector<float> outputs;
  outputs.reserve(runs_.size() * num_outputs_);
  for (std::span<const RowRun> rest = runs_; !rest.empty();) {
    const int rows = std::min(static_cast<int>(rest.size()), max_rows_);
    device_.average(hidden, rest.first(rows), buffers_.front());
    for (std::size_t at = 0; at < head_.size(); ++at)
      device_.linear(buffers_[at], head_[at], buffers_[at + 1], rows);
    const std::vector<float> slice = device_.read(buffers_.back(), rows);
    outputs.insert(outputs.end(), slice.begin(), slice.end());
    rest = rest.subspan(rows);
  }
  return outputs;
}

std::shared_ptr<const Pooled> Pooler::finish(std::span<const float> outputs,
                                             const Pooling& pooling) const {
  if (!are_finite(outputs)) return nullptr;
  Pooled answer{.width = pooling.dimensions.value_or(spec_.dimensions.value_or(spec_.width))};
  TROUPE_CHECK(answer.width >= 1 && answer.width <= spec_.width);
  const bool finishes = pooling.use_activation.value_or(spec_.finishes);
  answer.values.resize(outputs.size() / num_outputs_ * answer.width);
  for (std::span<float> rest = answer.values; !rest.empty(); rest = rest.subspan(answer.width)) {
    const std::span<float> row = rest.first(answer.width);
    std::copy_n(outputs.begin(), answer.width, row.begin());
    if (spec_.takes_difference) row[0] = outputs[1] - outputs[0];
    for (float& value : row) value = (value - spec_.logit_mean) / spec_.logit_sigma;
    if (!are_finite(row)) return nullptr;  // A sigmoid would hide it.
    if (finishes) apply_finish(spec_.finish, row);
    outputs = outputs.subspan(num_outputs_);
  }
  return std::make_shared<const Pooled>(std::move(answer));
}

}  // namespace troupe
