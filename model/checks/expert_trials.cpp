// Tries each of the model's ways to route, over as many experts as it has, but small ones.
#include <algorithm>
#include <set>
#include <tuple>
#include <variant>

#include "model/checks/trial.hpp"

namespace troupe::checks {
namespace {

class ExpertTrial final : public Trial {
 public:
  ExpertTrial(const RoutedSpec& spec, Probe& probe)
      : Trial(probe), hidden_(probe.random_input(width, 1)), logits_(load_logits(spec.rule)) {
    const int count = spec.rule.num_experts;
    Routing routing{spec.rule, std::vector<float>(count), probe.random_values(count, 0.5F)};
    for (float& scale : routing.scales) scale += 1;
    // More than any score, so that it makes no near tie.
    for (int expert = 1; expert < count; expert += 5) routing.bias[expert] = 2;
    const MatrixSpec up{.activation = spec.activation, .limit = 1, .slope = spec.slope};
    const bool is_gated = !spec.names.each.gate.empty();
    const Stack ups = load_stack(spec, up, size, width, is_gated);
    const Stack downs = load_stack(spec, {}, width, size, /*is_gated=*/false);
    mixture_ = device_.load_mixture(routing, ups, downs, Probe::num_tokens);
  }

  std::vector<Check> checks() override {
    return {{"mix_experts", 12, [this] { return joined(mix(Probe::num_tokens), mix(2)); }}};
  }

  std::vector<Buffer> forward() override {
    probe_.feed(logits_);
    device_.mix_experts(probe_.feed(hidden_), logits_.buffer, mixture_, hidden_.buffer,
                        probe_.rows());
    return {hidden_.buffer};
  }

 private:
  static constexpr int width = 136;
  static constexpr int size = 20;

  /// Two devices could break a near tie differently. So a row's logits are well apart or equal,
  /// and positive, since the sigmoids of x and -x would give groups equal sums.
  Input load_logits(const RoutingRule& rule) {
    std::vector<float> levels(std::max(rule.num_experts, 256));
    for (std::size_t at = 0; at < levels.size(); ++at) levels[at] = at % 256 / 64.0F;
    std::vector<float> logits;
    for (int token = 0; token < Probe::num_tokens; ++token) {
      std::ranges::shuffle(levels, probe_.random);
      logits.insert(logits.end(), levels.begin(), levels.begin() + rule.num_experts);
    }
    return probe_.load_input(logits);
  }

  Stack load_stack(const RoutedSpec& spec, MatrixSpec matrix, int outputs, int inputs,
                   bool is_gated) {
    std::vector<float> values;
    return device_.load_stack(spec.rule.num_experts, [&](int /*expert*/) {
      values = probe_.random_weights(2 * outputs, inputs);
      matrix.parts = {view_of(values, inputs).slice_rows(0, outputs)};
      matrix.bias = probe_.random_values(spec.has_bias ? outputs : 0, 1);
      if (is_gated) {
        matrix.gate = view_of(values, inputs).slice_rows(outputs, outputs);
        matrix.gate_bias = probe_.random_values(spec.has_bias ? outputs : 0, 1);
      }
      return matrix;
    });
  }

  Rows mix(int rows) {
    probe_.upload({{1, 0, rows}});
    return probe_.read(forward().front());
  }

  Input hidden_;
  Input logits_;
  Mixture mixture_;
};

const RoutedSpec* routed_part(const LayerSpec& layer) {
  if (const auto* spec = std::get_if<ExpertsSpec>(&layer)) return &spec->routed;
  if (const auto* spec = std::get_if<NormedExpertsSpec>(&layer)) return &spec->routed;
  return nullptr;
}

auto traits_of(const RoutedSpec& spec) {
  const RoutingRule& rule = spec.rule;
  return std::tuple(rule.num_experts, rule.top_k, rule.score, rule.num_groups, rule.top_groups,
                    rule.renormalizes, spec.activation, spec.has_bias, spec.names.each.gate);
}

}  // namespace

void add_expert_trials(const ModelConfig& config, Probe& probe, Trials& trials) {
  std::set<decltype(traits_of(RoutedSpec{}))> seen;
  for (const Sublayer& sublayer : config.sublayers) {
    const RoutedSpec* spec = routed_part(sublayer.spec);
    if (spec == nullptr || !seen.insert(traits_of(*spec)).second) continue;
    trials.push_back(std::make_unique<ExpertTrial>(*spec, probe));
  }
}

}  // namespace troupe::checks
