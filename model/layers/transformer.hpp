// The decoder-only transformer, written once for every family and every device.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "model/checkpoint/weights.hpp"
#include "model/config.hpp"
#include "model/device/device.hpp"
#include "model/layers/shard.hpp"
#include "model/layers/transformer_weights.hpp"

namespace troupe {

struct TransformerLimits {
  int max_rows = 0;
  int max_logit_rows = 0;
  int max_positions = 0;
};

AttentionShape attention_shape(const ModelConfig& config, Shard shard, int block_size);

class Transformer {
 public:
  /// Loads this rank's weights and allocates its activations. `device` must outlive it.
  Transformer(Device& device, const ModelConfig& config, const Weights& weights, Shard shard,
              const TransformerLimits& limits);

  /// Enqueues the uploaded batch, from the embedding to the final norm. The ops depend on `rows`
  /// alone, so they can be recorded.
  void forward(int rows);
  /// Enqueues the logits of these rows of the last forward pass: [rows.size(), vocabulary].
  Buffer logits(std::span<const std::int32_t> rows);

 private:
  struct LayerAttention {
    AttentionOptions options;
    std::optional<Rope> rope;
  };

  void attention(int layer, int rows);
  void mlp(int layer, int rows);

  Device& device_;
  ShardRanges ranges_;
  TransformerWeights weights_;
  std::vector<LayerAttention> attention_;  ///< [layers]

  Buffer residual_;  ///< [rows, hidden]
  Buffer hidden_;    ///< [rows, hidden]: a block's normed input, then its output.
  Buffer qkv_;       ///< [rows, (heads + 2 * KV heads) * head size]
  Buffer attended_;  ///< [rows, heads * head size]
  Buffer expanded_;  ///< [rows, MLP columns]
  Buffer gathered_;  ///< [logit rows, hidden]
  Buffer logits_;    ///< [logit rows, vocabulary]
};

}  // namespace troupe
