#include "model/layers/routed_experts.hpp"

#include "model/layers/expert_weights.hpp"

namespace troupe {
namespace {

int expert_width(const RoutedSpec& spec, const ModelConfig& config) {
  return spec.latent_size > 0 ? spec.latent_size : config.hidden_size;
}

TensorReader find_module(const ExpertNames& names, const TensorReader& layer) {
  const auto& [usual, other] = names.modules;
  return layer.within(layer.within(other).has_weight(names.router) ? other : usual);
}

Routing read_routing(const RoutedSpec& spec, const TensorReader& tensors) {
  const int count = spec.rule.num_experts;
  const auto read_or = [&](std::string_view name, float usual) {
    return name.empty() ? std::vector<float>(count, usual) : tensors.floats(name, {count});
  };
  Routing routing{spec.rule, read_or(spec.names.merit_bias, 0), read_or(spec.names.scales, 1)};
  for (float& scale : routing.scales) scale *= spec.scale;
  return routing;
}

Mixture load_mixture(const RoutedSpec& spec, const TensorReader& tensors,
                     const LayerSource& source) {
  const ExpertWeights experts(spec, tensors, expert_width(spec, source.config));
  const Share columns = source.shard.share_of(spec.size);
  UpWeights held_up;
  const Stack up = source.device.load_stack(spec.rule.num_experts, [&](int expert) {
    held_up = experts.up(expert);
    MatrixSpec matrix = held_up.matrix(columns, spec.activation);
    matrix.limit = spec.limit;
    matrix.slope = spec.slope;
    return matrix;
  });
  LinearWeights held_down;
  const Stack down = source.device.load_stack(spec.rule.num_experts, [&](int expert) {
    held_down = experts.down(expert).summed(source.shard, columns);
    return joined({&held_down, 1});
  });
  return source.device.load_mixture(read_routing(spec, tensors), up, down,
                                    source.workspace.max_rows());
}

}  // namespace

RoutedExperts::RoutedExperts(const RoutedSpec& spec, const LayerSource& source)
    : device_(source.device),
      logits_(source.workspace.buffer("routes", spec.rule.num_experts, Precision::float32)) {
  const TensorReader tensors = find_module(spec.names, source.tensors);
  const int width = source.config.hidden_size;
  const LinearWeights router =
      tensors.linear(spec.names.router, spec.rule.num_experts, width, spec.has_bias);
  router_ = source.workspace.load_matrix({.parts = {router.weight.view},
                                          .bias = router.bias,
                                          .is_exact = true,
                                          .origins = {router.origin}});
  mixture_ = load_mixture(spec, tensors, source);
  if (spec.latent_size == 0) return;
  latent_ = {source.load(tensors.linear(spec.names.into_latent, spec.latent_size, width)),
             source.load(tensors.linear(spec.names.out_of_latent, width, spec.latent_size)),
             source.workspace.buffer("latents", spec.latent_size)};
}

void RoutedExperts::route(Buffer in, int rows) const {
  device_.linear(in, router_, logits_, rows);
}

void RoutedExperts::mix(Buffer in, Buffer out, int rows) const {
  if (!latent_) return device_.mix_experts(in, logits_, mixture_, out, rows);
  device_.linear(in, latent_->into, latent_->buffer, rows);
  device_.mix_experts(latent_->buffer, logits_, mixture_, latent_->buffer, rows);
  device_.linear(latent_->buffer, latent_->out_of, out, rows);
}

LayerFacts describe_routed(const RoutedSpec& spec, const std::optional<MlpSpec>& shared,
                           const ModelConfig& config, Shard shard) {
  const LayerFacts expert = describe_mlp(expert_mlp(spec), expert_width(spec, config), shard);
  LayerFacts facts = shared ? describe_mlp(*shared, config.hidden_size, shard) : LayerFacts{};
  if (expert.indivisible) facts.indivisible = expert.indivisible;
  facts.active_weights += spec.rule.top_k * expert.active_weights +
                          (spec.rule.num_experts + 2.0 * spec.latent_size) * config.hidden_size;
  return facts;
}

}  // namespace troupe
