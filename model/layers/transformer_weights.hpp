// Loads one rank's share of a checkpoint onto a device.
#pragma once

#include <optional>
#include <vector>

#include "model/checkpoint/weights.hpp"
#include "model/config.hpp"
#include "model/device/device.hpp"
#include "model/layers/shard.hpp"

namespace troupe {

struct LayerWeights {
  Norm attention_norm{};
  Matrix qkv{};
  std::optional<HeadNorms> head_norms;
  Matrix attention_out{};
  Norm mlp_norm{};
  Matrix up{};  ///< With the gate, if there is one, and the activation.
  Matrix down{};
};

/// Every rank has the whole of the embeddings, the norms and the head.
struct TransformerWeights {
  Matrix token_embedding{};
  Matrix head{};
  std::optional<Matrix> position_embedding;
  std::vector<LayerWeights> layers;
  Norm final_norm{};
};

TransformerWeights load_transformer_weights(Device& device, const ModelConfig& config,
                                            const Weights& weights, Shard shard);

}  // namespace troupe
