#include "model/layers/expert_weights.hpp"

#include <fmt/core.h>

namespace troupe {

MlpSpec expert_mlp(const RoutedSpec& spec) {
  return {spec.names.each, spec.size, spec.activation, spec.has_bias};
}

ExpertWeights::ExpertWeights(const RoutedSpec& spec, const TensorReader& tensors, int width)
    : mlp_(expert_mlp(spec)),
      count_(spec.rule.num_experts),
      width_(width),
      is_interleaved_(spec.is_interleaved),
      tensors_(tensors.within("experts.")),
      is_stacked_(tensors_.weights().contains(tensors_.path(up_stack()))),
      is_transposed_(finds_stacks_transposed()),
      up_biases_(stacked_biases(up_stack(), up_outputs())),
      down_biases_(stacked_biases("down_proj", width_)) {}

UpWeights ExpertWeights::up(int expert) const {
  if (!is_stacked_) return UpWeights::read(tensors_of(expert), mlp_, width_);
  const LinearWeights both = from_stack(up_stack(), up_biases_, expert, up_outputs(), width_);
  if (mlp_.names.gate.empty()) return {.up = both};
  if (is_interleaved_) return {both.every_other_output(0), both.every_other_output(1)};
  return {both.outputs({0, mlp_.size}), both.outputs({mlp_.size, mlp_.size})};
}

LinearWeights ExpertWeights::down(int expert) const {
  if (is_stacked_) return from_stack("down_proj", down_biases_, expert, width_, mlp_.size);
  return tensors_of(expert).linear(mlp_.names.down, width_, mlp_.size, mlp_.has_bias);
}

TensorReader ExpertWeights::tensors_of(int expert) const {
  return tensors_.within(fmt::format("{}.", expert));
}

std::string_view ExpertWeights::up_stack() const {
  return mlp_.names.gate.empty() ? "up_proj" : "gate_up_proj";
}

int ExpertWeights::up_outputs() const {
  return (mlp_.names.gate.empty() ? 1 : 2) * mlp_.size;
}

/// A square matrix cannot tell. Gated experts, which alone are ever stored so, never have two.
bool ExpertWeights::finds_stacks_transposed() const {
  const auto has_shape = [&](std::string_view name, int rows, int cols) {
    return rows != cols &&
           tensors_.weights().shape_of(tensors_.path(name)) == TensorShape{count_, rows, cols};
  };
  return has_shape(up_stack(), width_, up_outputs()) || has_shape("down_proj", mlp_.size, width_);
}

std::vector<float> ExpertWeights::stacked_biases(std::string_view name, int outputs) const {
  if (!is_stacked_ || !mlp_.has_bias) return {};
  return tensors_.within(name).floats("_bias", {count_, outputs});
}

LinearWeights ExpertWeights::from_stack(std::string_view name, const std::vector<float>& biases,
                                        int expert, int outputs, int inputs) const {
  const Weights& weights = tensors_.weights();
  const std::string path = tensors_.path(name);
  LinearWeights read{is_transposed_ ? weights.transposed_at(path, {count_, inputs, outputs}, expert)
                                    : weights.matrix_at(path, {count_, outputs, inputs}, expert)};
  if (mlp_.has_bias) read.bias = slice_of(biases, Share{expert, 1}.times(outputs));
  return read;
}

}  // namespace troupe
