#include "model/layers/transformer.hpp"

namespace troupe {

AttentionShape attention_shape(const ModelConfig& config, Shard shard, int block_size) {
  const ShardRanges ranges = divide_model(config, shard);
  return {.num_layers = config.num_layers,
          .num_heads = ranges.heads.count,
          .num_kv_heads = ranges.kv_heads.count,
          .head_size = config.head_size,
          .block_size = block_size};
}

Transformer::Transformer(Device& device, const ModelConfig& config, const Weights& weights,
                         Shard shard, const TransformerLimits& limits)
    : device_(device),
      ranges_(divide_model(config, shard)),
      weights_(load_transformer_weights(device, config, weights, shard)),
      residual_(device.allocate(limits.max_rows, config.hidden_size)),
      hidden_(device.allocate(limits.max_rows, config.hidden_size)),
      qkv_(device.allocate(limits.max_rows,
                           (ranges_.heads.count + 2 * ranges_.kv_heads.count) * config.head_size)),
      attended_(device.allocate(limits.max_rows, ranges_.heads.count * config.head_size)),
      expanded_(device.allocate(limits.max_rows, ranges_.mlp_columns.count)),
      gathered_(device.allocate(limits.max_logit_rows, config.hidden_size)),
      logits_(device.allocate(limits.max_logit_rows, config.vocab_size)) {
  LayerAttention full{{config.attention.scale}};
  if (!config.rope.frequencies.empty()) {
    full.rope = device.load_rope(config.rope.spec(limits.max_positions));
  }
  LayerAttention sliding{config.attention, full.rope};
  if (config.sliding_rope) {
    sliding.rope = device.load_rope(config.sliding_rope->spec(limits.max_positions));
  }
  for (const bool slides : config.sliding) attention_.push_back(slides ? sliding : full);
}

void Transformer::forward(int rows) {
  device_.embed(weights_.token_embedding, weights_.position_embedding, residual_, rows);
  // A block's output joins the residual in the op that norms the next block's input.
  std::optional<Buffer> last_output;
  for (int layer = 0; layer < std::ssize(weights_.layers); ++layer) {
    device_.add_norm(residual_, last_output, weights_.layers[layer].attention_norm, hidden_, rows);
    attention(layer, rows);
    device_.add_norm(residual_, hidden_, weights_.layers[layer].mlp_norm, hidden_, rows);
    mlp(layer, rows);
    last_output = hidden_;
  }
  device_.add_norm(residual_, last_output, weights_.final_norm, hidden_, rows);
}

Buffer Transformer::logits(std::span<const std::int32_t> rows) {
  device_.gather(hidden_, rows, gathered_);
  device_.linear(gathered_, weights_.head, logits_, static_cast<int>(rows.size()));
  return logits_;
}

void Transformer::attention(int layer, int rows) {
  device_.linear(hidden_, weights_.layers[layer].qkv, qkv_, rows);
  device_.rope_and_store(qkv_, weights_.layers[layer].head_norms, attention_[layer].rope, layer,
                         rows);
  device_.attend(qkv_, layer, attention_[layer].options, attended_, rows);
  device_.linear(attended_, weights_.layers[layer].attention_out, hidden_, rows);
  device_.all_reduce(hidden_, rows);
}

void Transformer::mlp(int layer, int rows) {
  device_.linear(hidden_, weights_.layers[layer].up, expanded_, rows);
  device_.linear(expanded_, weights_.layers[layer].down, hidden_, rows);
  device_.all_reduce(hidden_, rows);
}

}  // namespace troupe
