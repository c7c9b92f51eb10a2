#include "model/layers/tensor_reader.hpp"

#include <fmt/core.h>

#include "core/error.hpp"
#include "model/device/codec.hpp"

namespace troupe {
namespace {

void require_whole_groups(const CodedMatrix& matrix, std::int64_t num_inputs, Shard shard) {
  if (!matrix.input_order().empty()) {
    throw SetupError(
        fmt::format("--tensor-parallel-size {} would split the groups of {}, whose inputs are "
                    "stored in another "
                    "order (desc_act); use 1, or --data-parallel-size",
                    shard.size, matrix.name()));
  }
  const Codec& codec = matrix.codec();
  const int size = codec.span_size > 0 ? codec.span_size : std::max(codec.group_size, 1);
  for (int rank = 1; rank < shard.size; ++rank) {
    if (Shard{rank, shard.size}.share_of(num_inputs).first % size == 0) continue;
    throw SetupError(fmt::format(
        "--tensor-parallel-size {} would split a group of {}, whose {} inputs are quantized in "
        "groups of {}",
        shard.size, matrix.name(), num_inputs, size));
  }
}

}  // namespace

std::vector<float> slice_of(std::span<const float> values, Share share) {
  if (values.empty()) return {};
  const auto run = values.subspan(share.first, share.count);
  return {run.begin(), run.end()};
}

LinearWeights LinearWeights::outputs(Share share) const {
  LinearWeights part{Tensor{weight.view.slice_rows(share.first, share.count), weight.storage},
                     slice_of(bias, share), origin};
  part.origin.first_output += share.first * origin.output_step;
  return part;
}

LinearWeights LinearWeights::every_other_output(int first) const {
  LinearWeights part{Tensor{weight.view.every_other_row(first), weight.storage}, {}, origin};
  part.origin.first_output += first * origin.output_step;
  part.origin.output_step *= 2;
  for (int at = first; at < std::ssize(bias); at += 2) part.bias.push_back(bias[at]);
  return part;
}

LinearWeights LinearWeights::summed(Shard shard, Share inputs) const {
  if (weight.view.coded != nullptr && shard.size > 1)
    require_whole_groups(*weight.view.coded, weight.view.cols, shard);
  LinearWeights part{Tensor{weight.view.slice_cols(inputs.first, inputs.count), weight.storage},
                     shard.rank == 0 ? bias : std::vector<float>(), origin};
  part.origin.first_input += inputs.first;
  return part;
}

MatrixSpec joined(std::span<const LinearWeights> parts, Activation activation) {
  MatrixSpec spec{.activation = activation};
  for (const LinearWeights& part : parts) {
    spec.parts.push_back(part.weight.view);
    spec.origins.push_back(part.origin);
    spec.bias.insert(spec.bias.end(), part.bias.begin(), part.bias.end());
  }
  return spec;
}

MatrixSpec gated(const LinearWeights& gate, const LinearWeights& up, Activation activation) {
  return {.parts = {up.weight.view},
          .bias = up.bias,
          .gate = gate.weight.view,
          .gate_bias = gate.bias,
          .activation = activation,
          .origins = {up.origin, gate.origin}};
}

bool TensorReader::has_weight(std::string_view name) const {
  return weights_->contains(path(name) + ".weight");
}

Tensor TensorReader::table(std::string_view name, int rows, int width) const {
  return weights_->matrix(path(name) + ".weight", rows, width);
}

LinearWeights TensorReader::linear(std::string_view name, int outputs, int inputs,
                                   bool has_bias) const {
  LinearWeights read{.origin = {path(name), outputs, inputs}};
  if (config_->names.transposed) {
    read.weight = weights_->transposed_at(path(name) + ".weight", {inputs, outputs}, 0);
  } else {
    read.weight = table(name, outputs, inputs);
  }
  if (has_bias) read.bias = weights_->vector(path(name) + ".bias", outputs);
  return read;
}

NormSpec TensorReader::norm(std::string_view name, int width) const {
  const std::string stem = path(name);
  // BERT's first checkpoints keep TensorFlow's names.
  const bool is_greek = !has_weight(name) && weights_->contains(stem + ".gamma");
  NormSpec spec{config_->norm, config_->norm_epsilon,
                weights_->vector(stem + (is_greek ? ".gamma" : ".weight"), width)};
  for (float& value : spec.weight) value += config_->norm_weight_offset;
  if (spec.kind == NormKind::layer)
    spec.bias = weights_->vector(stem + (is_greek ? ".beta" : ".bias"), width);
  return spec;
}

std::vector<float> TensorReader::floats(std::string_view name, const TensorShape& shape) const {
  return weights_->floats(path(name), shape);
}

}  // namespace troupe
