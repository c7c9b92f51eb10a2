// A mixture of experts, with or without one that every row uses.
#include "model/layers/kinds.hpp"
#include "model/layers/mlp.hpp"
#include "model/layers/routed_experts.hpp"

namespace troupe {
namespace {

class ExpertsLayer final : public Layer {
 public:
  ExpertsLayer(const ExpertsSpec& spec, const LayerSource& source)
      : Layer(source), device_(source.device), experts_(spec.routed, source) {
    if (!spec.shared) return;
    shared_.emplace(*spec.shared, source);
    routed_ = source.workspace.buffer("routed", source.config.hidden_size);
    if (spec.shared_gate.empty()) return;
    const LinearWeights gate =
        source.tensors.linear(spec.shared_gate, 1, source.config.hidden_size);
    shared_gate_ = source.workspace.load_matrix({.parts = {gate.weight.view},
                                                 .activation = Activation::sigmoid,
                                                 .is_exact = true,
                                                 .origins = {gate.origin}});
    gates_ = source.workspace.buffer("gates", 1);
  }

  void forward(Buffer /*residual*/, Buffer hidden, int rows) override {
    experts_.route(hidden, rows);
    experts_.mix(hidden, shared_ ? routed_ : hidden, rows);
    if (shared_) {
      if (shared_gate_) device_.linear(hidden, *shared_gate_, gates_, rows);
      shared_->run(hidden, rows);
      if (shared_gate_) device_.combine(hidden, gates_, {Combination::Kind::multiply}, rows);
      device_.combine(hidden, routed_, {Combination::Kind::add}, rows);
    }
    sum_over_ranks(device_, hidden, rows);
  }

 private:
  Device& device_;
  RoutedExperts experts_;
  std::optional<Mlp> shared_;
  std::optional<Matrix> shared_gate_;
  Buffer routed_{};  ///< [rows, hidden]
  Buffer gates_{};   ///< [rows, 1]
};

}  // namespace

LayerFacts describe_kind(const ExpertsSpec& spec, const ModelConfig& config, Shard shard) {
  return describe_routed(spec.routed, spec.shared, config, shard);
}

std::unique_ptr<Layer> load_kind(const ExpertsSpec& spec, const LayerSource& source) {
  return std::make_unique<ExpertsLayer>(spec, source);
}

}  // namespace troupe
