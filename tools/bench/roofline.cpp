#include "tools/bench/roofline.hpp"

#include <algorithm>

#include "core/support/check.hpp"
#include "model/config.hpp"
#include "model/hub/hub.hpp"

namespace troupe::bench {
namespace {

/// Q and the output projection, K and V, and two or three matrices of the MLP.
double weights_of_a_layer(const ModelConfig& config) {
  const bool is_gated = !config.names.gate.empty() || !config.names.fused_gate_up.empty();
  return config.hidden_size * (2.0 * (config.num_heads + config.num_kv_heads) * config.head_size +
                               (is_gated ? 3.0 : 2.0) * config.mlp_size);
}

}  // namespace

Roofline::Roofline(const ModelConfig& config, int weight_bits, int kv_bits)
    : layer_weights_(config.num_layers * weights_of_a_layer(config)),
      head_weights_(static_cast<double>(config.vocab_size) * config.hidden_size),
      weight_bytes_((layer_weights_ + head_weights_) * weight_bits / 8),
      kv_bytes_per_position_(2.0 * config.num_kv_heads * config.head_size * kv_bits / 8),
      // A query meets a position in its key and in its value, at two FLOPs a product.
      flops_per_position_(4.0 * config.num_heads * config.head_size),
      num_sliding_layers_(static_cast<int>(std::ranges::count(config.sliding, true))),
      num_full_layers_(config.num_layers - num_sliding_layers_),
      window_(config.attention.window) {}

Roofline Roofline::load(const CeilingOptions& options) {
  const ModelFolder folder = locate_model(options.model, {.weights = false});
  return {parse_model_config(folder.read("config.json")), options.weight_bits, options.kv_bits};
}

double Roofline::positions_seen(double count) const {
  return num_full_layers_ * count +
         num_sliding_layers_ * (window_ > 0 ? std::min<double>(count, window_) : count);
}

/// One step for all the prompts, then one for each later token. A step takes as long as the slower
/// of its arithmetic and its reading.
double Roofline::seconds_for_wave(const Workload& workload, int requests,
                                  const Ceilings& ceilings) const {
  const auto step = [&](double flops, double kv_positions) {
    return std::max(
        flops / ceilings.flops_per_second,
        (weight_bytes_ + kv_positions * kv_bytes_per_position_) / ceilings.bandwidth.sustained);
  };
  const auto token_flops = [&](int context) {
    return 2 * layer_weights_ + flops_per_position_ * positions_seen(context);
  };
  const int prompt = *workload.input_len;
  double prompt_flops = 2 * head_weights_;  // Only the last token needs logits.
  for (int context = 1; context <= prompt; ++context) prompt_flops += token_flops(context);
  double seconds = step(requests * prompt_flops, 0);

  const double choices = static_cast<double>(requests) * workload.n;
  for (int own = 1; own < workload.output_len; ++own) {
    // A request's choices read its prompt's KV once between them.
    const double shared = positions_seen(prompt + own) - positions_seen(own);
    seconds += step(choices * (token_flops(prompt + own) + 2 * head_weights_),
                    requests * shared + choices * positions_seen(own));
  }
  return seconds;
}

double Roofline::tokens_per_second(const Workload& workload, const Ceilings& ceilings) const {
  TROUPE_CHECK(workload.input_len && !workload.request_rate && workload.ignore_eos);
  const int total = workload.num_prompts;
  const int width = std::min(total, workload.max_concurrency.value_or(total));
  const int full_waves = total / width;
  double seconds = full_waves * seconds_for_wave(workload, width, ceilings);
  if (total % width > 0) seconds += seconds_for_wave(workload, total % width, ceilings);
  const double tokens = workload.counts_prompt_tokens()
                            ? *workload.input_len
                            : static_cast<double>(workload.output_len) * workload.n;
  return total * tokens / seconds;
}

}  // namespace troupe::bench
