// Loads one rank's share of a checkpoint onto a device.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "model/checkpoint/weights.hpp"
#include "model/config.hpp"
#include "model/device/device.hpp"
#include "model/layers/layer.hpp"
#include "model/layers/pooler.hpp"

namespace troupe {

/// What a rank is loaded for.
struct RankSetup {
  Shard shard;
  int max_rows = 0;
  int max_logit_rows = 0;
  int max_positions = 0;
  std::span<const CacheSlots> slots;  ///< For each sublayer.
};

struct LoadedSublayer {
  Norm norm{};  ///< It also finishes the sublayer before: see `Device::add_norm`.
  std::unique_ptr<Layer> layer;
};

/// Every rank has the whole of the embeddings, the norms and the head.
struct TransformerWeights {
  Matrix token_embedding{};
  Matrix head{};  ///< Unless there is a pooler.
  std::optional<Matrix> position_embedding;
  std::vector<LoadedSublayer> sublayers;
  Norm final_norm{};
  std::vector<AdaptableMatrix> adaptable;
  std::optional<Matrix> type_embedding;
  std::unique_ptr<Pooler> pooler;
};

TransformerWeights load_transformer_weights(Device& device, const ModelConfig& config,
                                            const Weights& weights, const RankSetup& setup);

}  // namespace troupe
