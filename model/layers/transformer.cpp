#include "model/layers/transformer.hpp"

#include "core/support/check.hpp"

namespace troupe {

Transformer::Transformer(Device& device, const ModelConfig& config, const Weights& weights,
                         const RankSetup& setup)
    : device_(device),
      weights_(load_transformer_weights(device, config, weights, setup)),
      residual_(device.allocate(setup.max_rows, config.hidden_size)),
      hidden_(device.allocate(setup.max_rows, config.hidden_size)) {
  if (config.pooler) return;
  gathered_ = device.allocate(setup.max_logit_rows, config.hidden_size);
  logits_ = device.allocate(setup.max_logit_rows, config.vocab_size, Precision::float32);
}

void Transformer::forward(int rows) {
  device_.embed(weights_.token_embedding, weights_.position_embedding, residual_, rows);
  if (weights_.type_embedding) device_.add_token_types(*weights_.type_embedding, residual_, rows);
  for (const LoadedSublayer& sublayer : weights_.sublayers)
    sublayer.layer->prepare(residual_, rows);
  // A sublayer's output joins the residual in the op that norms the next one's input.
  std::optional<Buffer> last_output;
  for (const auto& [norm, layer] : weights_.sublayers) {
    device_.add_norm(residual_, last_output, norm, hidden_, rows);
    layer->forward(residual_, hidden_, rows);
    last_output = hidden_;
  }
  device_.add_norm(residual_, last_output, weights_.final_norm, hidden_, rows);
}

Buffer Transformer::logits(std::span<const std::int32_t> rows) {
  TROUPE_CHECK(!weights_.pooler);
  device_.gather(hidden_, rows, gathered_);
  device_.linear(gathered_, weights_.head, logits_, static_cast<int>(rows.size()));
  return logits_;
}

std::vector<std::shared_ptr<const Pooled>> Transformer::read_out(
    std::span<const ReadOut> read_outs) {
  TROUPE_CHECK(weights_.pooler != nullptr);
  return weights_.pooler->read_out(hidden_, read_outs);
}

}  // namespace troupe
