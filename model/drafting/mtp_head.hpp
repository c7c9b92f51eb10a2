// A checkpoint's own head for multi-token prediction (MTP): one more layer, which takes the model's
// last hidden state at a position and the token after it, and predicts the token after that.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/checkpoint/weights.hpp"
#include "model/config.hpp"
#include "model/layers/transformer.hpp"

namespace troupe {

/// The model's config, with only the head's layer. Throws SetupError if its family has no head
/// that is implemented.
ModelConfig describe_mtp_head(const ModelConfig& model);

class MtpHead {
 public:
  /// It shares the model's embedding and output head. Throws SetupError if the checkpoint lacks it.
  MtpHead(Device& device, const ModelConfig& head, const Weights& weights,
          const TransformerWeights& model, const RankSetup& setup);

  /// Says that the next pass follows on from the first `rows` rows of the model's hidden states,
  void follow(Buffer hidden, int rows);
  /// or from these rows of its own last pass.
  void follow_own(std::span<const std::int32_t> rows);
  /// Enqueues the uploaded batch, whose tokens are those that come after its positions.
  void forward(int rows);
  Buffer logits(std::span<const std::int32_t> rows);

 private:
  Device& device_;
  Matrix embedding_;
  Matrix output_;
  Norm embedding_norm_{};
  Norm hidden_norm_{};
  Matrix from_embedding_{};  ///< With the next, the two halves of one matrix.
  Matrix from_hidden_{};
  std::vector<LoadedSublayer> sublayers_;
  Norm final_norm_{};

  Buffer previous_;  ///< [rows, hidden]: what the pass follows on from, normed.
  Buffer residual_;  ///< [rows, hidden]
  Buffer hidden_;    ///< [rows, hidden]
  Buffer gathered_;  ///< [logit rows, hidden]
  Buffer logits_;    ///< [logit rows, vocabulary]
};

}  // namespace troupe
