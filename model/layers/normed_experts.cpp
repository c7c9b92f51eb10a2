// Gemma 4's mixture. The MLP, the router and the experts each norm the residual in their own way,
// and the two outputs are normed before they are added.
#include <cmath>

#include "model/layers/kinds.hpp"
#include "model/layers/mlp.hpp"
#include "model/layers/routed_experts.hpp"

namespace troupe {
namespace {

Norm load_router_norm(const LayerSource& source) {
  const int width = source.config.hidden_size;
  NormSpec norm{NormKind::rms, source.config.norm_epsilon,
                source.tensors.floats("router.scale", {width})};
  for (float& weight : norm.weight) weight /= std::sqrt(static_cast<float>(width));
  return source.device.load_norm(norm);
}

class NormedExpertsLayer final : public Layer {
 public:
  NormedExpertsLayer(const NormedExpertsSpec& spec, const LayerSource& source)
      : Layer(source),
        device_(source.device),
        mlp_(spec.mlp, source),
        experts_(spec.routed, source),
        router_norm_(load_router_norm(source)),
        experts_norm_(load_norm(source, "pre_feedforward_layernorm_2")),
        mlp_output_norm_(load_norm(source, "post_feedforward_layernorm_1")),
        experts_output_norm_(load_norm(source, "post_feedforward_layernorm_2")),
        routed_(source.workspace.buffer("routed", source.config.hidden_size)) {}

  void forward(Buffer residual, Buffer hidden, int rows) override {
    mlp_.run(hidden, rows);
    sum_over_ranks(device_, hidden, rows);
    device_.normalize(hidden, mlp_output_norm_, rows);

    device_.add_norm(residual, std::nullopt, router_norm_, routed_, rows);
    experts_.route(routed_, rows);
    device_.add_norm(residual, std::nullopt, experts_norm_, routed_, rows);
    experts_.mix(routed_, routed_, rows);
    sum_over_ranks(device_, routed_, rows);
    device_.normalize(routed_, experts_output_norm_, rows);
    device_.combine(hidden, routed_, {Combination::Kind::add}, rows);
  }

 private:
  static Norm load_norm(const LayerSource& source, std::string_view name) {
    return source.device.load_norm(source.tensors.norm(name, source.config.hidden_size));
  }

  Device& device_;
  Mlp mlp_;
  RoutedExperts experts_;
  Norm router_norm_;
  Norm experts_norm_;
  Norm mlp_output_norm_;
  Norm experts_output_norm_;
  Buffer routed_;  ///< [rows, hidden]
};

}  // namespace

LayerFacts describe_kind(const NormedExpertsSpec& spec, const ModelConfig& config, Shard shard) {
  return describe_routed(spec.routed, spec.mlp, config, shard);
}

std::unique_ptr<Layer> load_kind(const NormedExpertsSpec& spec, const LayerSource& source) {
  return std::make_unique<NormedExpertsLayer>(spec, source);
}

}  // namespace troupe
