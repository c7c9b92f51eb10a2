#include "tools/bench/roofline.hpp"

#include <algorithm>

#include "core/support/check.hpp"
#include "model/config.hpp"
#include "model/hub/hub.hpp"
#include "model/layers/layer.hpp"

namespace troupe::bench {

Roofline::Roofline(const ModelConfig& config, double weight_bits, int kv_bits)
    : head_weights_(static_cast<double>(config.vocab_size) * config.hidden_size) {
  for (const Sublayer& sublayer : config.sublayers) {
    const LayerFacts facts = describe_layer(sublayer.spec, config, {});
    layer_weights_ += facts.active_weights;
    for (const StateLayer& state : facts.states)
      state_bytes_ += static_cast<double>(state.num_units) * state.unit_bytes;
    if (!facts.attention) continue;
    // A query meets a position in its key and in its value, at two FLOPs a product.
    attention_.push_back({facts.window, facts.attention->kv_width() * kv_bits / 8.0,
                          4.0 * facts.attention->query_width()});
  }
  weight_bytes_ = (layer_weights_ + head_weights_) * weight_bits / 8;
}

Roofline Roofline::load(const CeilingOptions& options) {
  const ModelFolder folder = locate_model(options.model, {.weights = false});
  return {parse_model_config(folder.read("config.json")), options.weight_bits, options.kv_bits};
}

double Roofline::cost_of_seen(double count, double Attending::* cost) const {
  double total = 0;
  for (const Attending& layer : attention_)
    total += layer.*cost * (layer.window > 0 ? std::min<double>(count, layer.window) : count);
  return total;
}

/// One step for all the prompts, then one for each later token. A step takes as long as the slower
/// of its arithmetic and its reading.
double Roofline::seconds_for_wave(const Workload& workload, int requests,
                                  const Ceilings& ceilings) const {
  const auto step = [&](double computing_seconds, double cache_bytes) {
    return std::max(computing_seconds,
                    (weight_bytes_ + cache_bytes) / ceilings.bandwidth.sustained);
  };
  const double head_seconds = 2 * head_weights_ / ceilings.product_flops_per_second;
  const auto token_seconds = [&](int context) {
    return 2 * layer_weights_ / ceilings.product_flops_per_second +
           cost_of_seen(context, &Attending::flops_per_position) / ceilings.flops_per_second;
  };
  const auto kv_bytes = [&](int count) {
    return cost_of_seen(count, &Attending::bytes_per_position);
  };
  const int prompt = *workload.input_len;
  double prompt_seconds = head_seconds;  // Only the last token needs logits.
  for (int context = 1; context <= prompt; ++context) prompt_seconds += token_seconds(context);
  double seconds = step(requests * prompt_seconds, 0);

  const double choices = static_cast<double>(requests) * workload.n;
  for (int own = 1; own < workload.output_len; ++own) {
    // A request's choices read its prompt's KV once between them.
    const double shared = kv_bytes(prompt + own) - kv_bytes(own);
    seconds += step(choices * (token_seconds(prompt + own) + head_seconds),
                    requests * shared + choices * (kv_bytes(own) + state_bytes_));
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
