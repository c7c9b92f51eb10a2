// Attention with grouped KV heads. Ranks divide the heads.
#include <fmt/core.h>

#include "model/layers/kinds.hpp"

namespace troupe {
namespace {

AttentionShape share_of_attention(const AttentionSpec& spec, Shard shard) {
  return {shard.share_of(spec.num_heads).count, shard.share_of(spec.num_kv_heads).count,
          spec.head_size, spec.kv_source ? KvKind::shared : KvKind::own};
}

/// The rows of the stored query matrix, which may hold the gates too.
int query_outputs(const AttentionSpec& spec) {
  return (spec.gates_output ? 2 : 1) * spec.num_heads * spec.head_size;
}

/// The queries of all ranks, and then their keys and values if the layer has its own.
std::vector<LinearWeights> read_qkv(const AttentionSpec& spec, const LayerSource& source) {
  const int queries = query_outputs(spec);
  const int keys = spec.num_kv_heads * spec.head_size;
  const auto read = [&](std::string_view name, int outputs) {
    return source.tensors.linear(name, outputs, source.config.hidden_size, spec.qkv_bias);
  };
  const AttentionNames& names = spec.names;
  if (spec.kv_source) return {read(names.query, queries)};
  if (names.fused_qkv.empty())
    return {read(names.query, queries), read(names.key, keys), read(names.value, keys)};
  const LinearWeights fused = read(names.fused_qkv, queries + 2 * keys);
  return {fused.outputs({0, queries}), fused.outputs({queries, keys}),
          fused.outputs({queries + keys, keys})};
}

std::optional<HeadNorms> load_head_norms(const AttentionSpec& spec, const LayerSource& source) {
  if (spec.names.query_norm.empty()) return std::nullopt;
  const auto load = [&](std::string_view name) {
    return source.device.load_norm(source.tensors.norm(name, spec.head_size));
  };
  HeadNorms norms{load(spec.names.query_norm)};
  if (spec.kv_source) return norms;
  norms.key = load(spec.names.key_norm);
  if (spec.norms_values) {
    norms.value = source.device.load_norm(
        {NormKind::rms, source.config.norm_epsilon, std::vector<float>(spec.head_size, 1)});
  }
  return norms;
}

class AttentionLayer final : public Layer {
 public:
  AttentionLayer(const AttentionSpec& spec, const LayerSource& source)
      : Layer(source),
        device_(source.device),
        slot_(source.slots.kv),
        options_{
            .scale = spec.scale, .window = spec.window, .is_bidirectional = spec.is_bidirectional},
        norms_(load_head_norms(spec, source)) {
    const AttentionShape shape = share_of_attention(spec, source.shard);
    const Share heads = source.shard.share_of(spec.num_heads);
    load_inputs(spec, source);
    out_ = source.load_output(spec.names.out, spec.num_heads * spec.head_size,
                              heads.times(spec.head_size), spec.out_bias);
    if (spec.rope) rope_ = source.workspace.rope(*spec.rope);
    if (!spec.names.sinks.empty()) {
      options_.sinks = device_.load_vector(
          slice_of(source.tensors.floats(spec.names.sinks, {spec.num_heads}), heads));
    }
    qkv_ = source.workspace.buffer("qkv", shape.qkv_width());
    attended_ = source.workspace.buffer("mixed", shape.query_width());
    if (gate_) gates_ = source.workspace.buffer("gates", shape.query_width());
  }

  void forward(Buffer /*residual*/, Buffer hidden, int rows) override {
    device_.linear(hidden, in_, qkv_, rows);
    device_.rope_and_store(qkv_, norms_, rope_, slot_, rows);
    device_.attend(qkv_, slot_, options_, attended_, rows);
    if (gate_) {
      device_.linear(hidden, *gate_, gates_, rows);
      device_.combine(attended_, gates_, {Combination::Kind::multiply}, rows);
    }
    device_.linear(attended_, out_, hidden, rows);
    sum_over_ranks(device_, hidden, rows);
  }

 private:
  void load_inputs(const AttentionSpec& spec, const LayerSource& source) {
    const int size = spec.head_size;
    const Share heads = source.shard.share_of(spec.num_heads);
    const std::vector<LinearWeights> whole = read_qkv(spec, source);
    std::vector<LinearWeights> parts;
    if (spec.gates_output) {
      std::vector<LinearWeights> gates;
      for (int head = heads.first; head < heads.first + heads.count; ++head) {
        parts.push_back(whole[0].outputs({2 * head * size, size}));
        gates.push_back(whole[0].outputs({(2 * head + 1) * size, size}));
      }
      gate_ = source.workspace.load_matrix(joined(gates, Activation::sigmoid));
    } else {
      parts.push_back(whole[0].outputs(heads.times(size)));
    }
    for (const LinearWeights& keys_or_values : std::span(whole).subspan(1))
      parts.push_back(keys_or_values.outputs(source.shard.share_of(spec.num_kv_heads).times(size)));
    in_ = source.workspace.load_matrix(joined(parts));
  }

  Device& device_;
  int slot_;
  AttentionOptions options_;
  std::optional<HeadNorms> norms_;
  std::optional<Rope> rope_;
  Matrix in_{};
  std::optional<Matrix> gate_;
  Matrix out_{};
  Buffer qkv_{};
  Buffer attended_{};  ///< [rows, heads * head size], as is the next.
  Buffer gates_{};
};

}  // namespace

LayerFacts describe_kind(const AttentionSpec& spec, const ModelConfig& config, Shard shard) {
  // Each rank needs as many heads as the next, in whole KV groups or within one group.
  if (spec.num_heads % shard.size != 0 ||
      (spec.num_kv_heads % shard.size != 0 && shard.size % spec.num_kv_heads != 0)) {
    return {fmt::format("{} heads and {} KV heads", spec.num_heads, spec.num_kv_heads)};
  }
  const AttentionShape whole = share_of_attention(spec, {});
  const double outputs = whole.qkv_width() + query_outputs(spec);
  return {.attention = share_of_attention(spec, shard),
          .window = spec.window,
          .kv_source = spec.kv_source,
          .active_weights = outputs * config.hidden_size,
          .keeps_nothing = spec.is_bidirectional};
}

std::unique_ptr<Layer> load_kind(const AttentionSpec& spec, const LayerSource& source) {
  return std::make_unique<AttentionLayer>(spec, source);
}

}  // namespace troupe
