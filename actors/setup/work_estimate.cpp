#include "actors/setup/work_estimate.hpp"

#include <algorithm>
#include <utility>
#include <variant>

#include "model/device/dtype_names.hpp"

namespace troupe {
namespace {

/// Ranks divide everything evenly, but for the heads of keys and values where those are too few.
class WorkCounter {
 public:
  WorkCounter(const ModelConfig& config, const WorkSizes& sizes)
      : sizes_(sizes), hidden_(config.hidden_size), share_(1.0 / sizes.num_ranks) {
    const double head = hidden_ * config.vocab_size;  // Rank 0 alone samples.
    work_.head_bytes = head * sizes.weight_bytes;
    work_.logit_row = {2 * head, hidden_ * sizes.activation_bytes, 4.0 * config.vocab_size};
  }

  ModelWork take() { return std::move(work_); }

  void operator()(const AttentionSpec& spec) {
    const double queries = spec.num_heads * spec.head_size;
    const double keys = std::max(spec.num_kv_heads, sizes_.num_ranks) * spec.head_size;
    add_matrix(hidden_, (spec.gates_output ? 2 : 1) * queries + (spec.kv_source ? 0 : 2 * keys));
    add_matrix(queries, hidden_);
    add_attention(spec.window, 4 * queries * share_, 2 * keys * share_, !spec.kv_source);
  }

  void operator()(const LatentAttentionSpec& spec) {
    const double heads = spec.num_heads;
    const double latent = spec.latent_rank + spec.rope_size;
    if (spec.query_rank > 0) add_matrix(hidden_, spec.query_rank);
    add_matrix(spec.query_rank > 0 ? spec.query_rank : hidden_,
               heads * (spec.plain_size + spec.rope_size));
    add_matrix(hidden_, latent);
    add_matrix(spec.latent_rank, heads * (spec.plain_size + spec.value_size));
    add_matrix(heads * spec.value_size, hidden_);
    add_attention(0, 2 * heads * (latent + spec.latent_rank) * share_, latent, true);
  }

  void operator()(const DeltaNetSpec& spec) { add_scan(spec.shape, 3); }
  void operator()(const MambaSpec& spec) { add_scan(spec.shape, 2); }

  void operator()(const ShortConvolutionSpec& /*spec*/) {
    add_matrix(hidden_, 3 * hidden_);
    add_matrix(hidden_, hidden_);
  }

  void operator()(const MlpSpec& spec) {
    add_matrix(hidden_, (is_gated(spec.names) ? 2.0 : 1.0) * spec.size);
    add_matrix(spec.size, hidden_);
  }

  void operator()(const ExpertsSpec& spec) {
    add_experts(spec.routed);
    if (spec.shared) (*this)(*spec.shared);
  }

  void operator()(const NormedExpertsSpec& spec) {
    add_experts(spec.routed);
    (*this)(spec.mlp);
  }

  void operator()(const LayerInputSpec& spec) {
    add_matrix(hidden_, 2.0 * spec.size);
    add_matrix(spec.size, hidden_);
  }

 private:
  static bool is_gated(const MlpNames& names) {
    return !names.gate.empty() || !names.fused_gate_up.empty();
  }

  /// Returns the bytes of its weights.
  double add_product(double inputs, double outputs, int count) {
    work_.row.flops += count * 2 * inputs * outputs * share_;
    work_.row.read_bytes += count * inputs * sizes_.activation_bytes * share_;
    work_.row.write_bytes += count * outputs * sizes_.activation_bytes * share_;
    return inputs * outputs * sizes_.weight_bytes * share_;
  }

  void add_matrix(double inputs, double outputs) {
    work_.weight_bytes += add_product(inputs, outputs, 1);
  }

  void add_attention(int window, double flops_per_pair, double elements, bool stores) {
    auto same = std::ranges::find(work_.attention, window, &ModelWork::Attention::window);
    if (same == work_.attention.end()) same = work_.attention.insert(same, {window});
    same->flops_per_pair += flops_per_pair;
    same->bytes_per_position += elements * sizes_.kv_bytes;
    if (stores) work_.row.write_bytes += elements * sizes_.kv_bytes;
  }

  /// Each row makes so many passes over the state, with a product and a sum for each element.
  void add_scan(const ScanShape& shape, int num_passes) {
    add_matrix(hidden_, shape.qkv_width() + shape.value_width() + shape.gates_width());
    add_matrix(shape.value_width(), hidden_);
    const double elements = shape.num_heads * share_ * shape.unit_floats();
    work_.row.flops += 2 * num_passes * elements;
    work_.state_bytes += elements * sizeof(float);
  }

  void add_experts(const RoutedSpec& spec) {
    add_matrix(hidden_, spec.rule.num_experts);
    const double width = spec.latent_size > 0 ? spec.latent_size : hidden_;
    if (spec.latent_size > 0) {
      add_matrix(hidden_, width);
      add_matrix(width, hidden_);
    }
    const int chosen = spec.rule.top_k;
    const double up =
        add_product(width, (is_gated(spec.names.each) ? 2.0 : 1.0) * spec.size, chosen);
    work_.experts.push_back(
        {spec.rule.num_experts, chosen, up + add_product(spec.size, width, chosen)});
  }

  WorkSizes sizes_;
  double hidden_;
  double share_;
  ModelWork work_;
};

double count_weights(const ModelConfig& config) {
  const ModelWork work = estimate_work(config, {.weight_bytes = 1});
  double count = work.weight_bytes + (config.tied_embeddings ? 1 : 2) * work.head_bytes;
  for (const ModelWork::Experts& layer : work.experts) count += layer.count * layer.bytes_each;
  return count;
}

}  // namespace

WorkSizes work_sizes(const EngineOptions& options, const ModelConfig& config,
                     const Devices& devices, std::int64_t all_weight_bytes) {
  const std::optional<DType> kv = parse_dtype(devices.kv_cache_dtype);
  WorkSizes sizes{.num_ranks = options.tensor_parallel_size, .kv_bytes = kv ? size_of(*kv) : 1.0};
  sizes.weight_bytes = size_of(devices.weight_dtype.value_or(config.dtype));
  if (options.quantization == "int8") sizes.weight_bytes = 1;
  if (options.quantization == "int4") sizes.weight_bytes = 0.5;
  if (all_weight_bytes > 0)
    sizes.weight_bytes = std::min(sizes.weight_bytes, all_weight_bytes / count_weights(config));
  return sizes;
}

ModelWork estimate_work(const ModelConfig& config, const WorkSizes& sizes) {
  WorkCounter counter(config, sizes);
  for (const Sublayer& sublayer : config.sublayers) std::visit(counter, sublayer.spec);
  return counter.take();
}

std::optional<int> sliding_window_of(const ModelConfig& config) {
  for (const Sublayer& sublayer : config.sublayers) {
    const auto* attention = std::get_if<AttentionSpec>(&sublayer.spec);
    if (attention != nullptr && attention->window > 0) return attention->window;
  }
  return std::nullopt;
}

}  // namespace troupe
