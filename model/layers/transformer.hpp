// The model, written once for every family and every device.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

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
  /// In place of logits, for a model with a pooler. It waits for the device, and gives null for an
  /// answer that is not finite.
  std::vector<std::shared_ptr<const Pooled>> read_out(std::span<const ReadOut> read_outs);

  /// The rows of the last forward pass, after the final norm.
  Buffer hidden() const { return hidden_; }
  const TransformerWeights& weights() const { return weights_; }

  const std::vector<AdaptableMatrix>& adaptable() const { return weights_.adaptable; }

 private:
  Device& device_;
  TransformerWeights weights_;
  Buffer residual_;    ///< [rows, hidden]
  Buffer hidden_;      ///< [rows, hidden]: a sublayer's normed input, then its output.
  Buffer gathered_{};  ///< [logit rows, hidden]
  Buffer logits_{};    ///< [logit rows, vocabulary]
};

}  // namespace troupe
