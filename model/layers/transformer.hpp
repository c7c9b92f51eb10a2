// The decoder-only model, written once for every family and every device.
#pragma once

#include <cstdint>
#include <span>

#include "model/checkpoint/weights.hpp"
#include "model/config.hpp"
#include "model/device/device.hpp"
#include "model/layers/transformer_weights.hpp"

namespace troupe {

class Transformer {
 public:
  /// Loads this rank's weights and allocates its activations. `device` must outlive it.
  Transformer(Device& device, const ModelConfig& config, const Weights& weights,
              const RankSetup& setup);

  /// Enqueues the uploaded batch, from the embedding to the final norm. The ops depend on `rows`
  /// alone, so they can be recorded.
  void forward(int rows);
  /// Enqueues the logits of these rows of the last forward pass: [rows.size(), vocabulary].
  Buffer logits(std::span<const std::int32_t> rows);

 private:
  Device& device_;
  TransformerWeights weights_;
  Buffer residual_;  ///< [rows, hidden]
  Buffer hidden_;    ///< [rows, hidden]: a sublayer's normed input, then its output.
  Buffer gathered_;  ///< [logit rows, hidden]
  Buffer logits_;    ///< [logit rows, vocabulary]
};

}  // namespace troupe
