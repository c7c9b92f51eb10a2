#include "model/layers/mlp.hpp"

#include <fmt/core.h>

#include "model/layers/kinds.hpp"

namespace troupe {
namespace {

class MlpLayer final : public Layer {
 public:
  MlpLayer(const MlpSpec& spec, const LayerSource& source)
      : Layer(source), device_(source.device), mlp_(spec, source) {}

  void forward(Buffer /*residual*/, Buffer hidden, int rows) override {
    mlp_.run(hidden, rows);
    sum_over_ranks(device_, hidden, rows);
  }

 private:
  Device& device_;
  Mlp mlp_;
};

}  // namespace

UpWeights UpWeights::read(const TensorReader& tensors, const MlpSpec& spec, int inputs) {
  const auto read_part = [&](std::string_view name, int outputs) {
    return tensors.linear(name, outputs, inputs, spec.has_bias);
  };
  if (!spec.names.fused_gate_up.empty()) {
    const LinearWeights fused = read_part(spec.names.fused_gate_up, 2 * spec.size);
    return {fused.outputs({0, spec.size}), fused.outputs({spec.size, spec.size})};
  }
  UpWeights weights{.up = read_part(spec.names.up, spec.size)};
  if (!spec.names.gate.empty()) weights.gate = read_part(spec.names.gate, spec.size);
  return weights;
}

MatrixSpec UpWeights::matrix(Share columns, Activation activation) const {
  const LinearWeights own = up.outputs(columns);
  return gate ? gated(gate->outputs(columns), own, activation) : joined({&own, 1}, activation);
}

Mlp::Mlp(const MlpSpec& spec, const LayerSource& source)
    : device_(source.device),
      up_(source.workspace.load_matrix(
          UpWeights::read(source.tensors, spec, source.config.hidden_size)
              .matrix(source.shard.share_of(spec.size), spec.activation))),
      down_(source.load_output(spec.names.down, spec.size, source.shard.share_of(spec.size),
                               spec.has_bias)),
      expanded_(source.workspace.buffer("expanded", source.shard.share_of(spec.size).count)) {}

void Mlp::run(Buffer hidden, int rows) const {
  device_.linear(hidden, up_, expanded_, rows);
  device_.linear(expanded_, down_, hidden, rows);
}

LayerFacts describe_mlp(const MlpSpec& spec, int width, Shard shard) {
  if (spec.size < shard.size) return {fmt::format("MLP of only {} columns", spec.size)};
  return {.active_weights = (spec.names.gate.empty() ? 2.0 : 3.0) * spec.size * width};
}

LayerFacts describe_kind(const MlpSpec& spec, const ModelConfig& config, Shard shard) {
  return describe_mlp(spec, config.hidden_size, shard);
}

std::unique_ptr<Layer> load_kind(const MlpSpec& spec, const LayerSource& source) {
  return std::make_unique<MlpLayer>(spec, source);
}

}  // namespace troupe
