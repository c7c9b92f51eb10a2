#include "model/drafting/mtp_head.hpp"

#include <algorithm>
#include <string>
#include <string_view>
#include <variant>

#include <fmt/core.h>

#include "core/error.hpp"
#include "model/device/codec.hpp"

namespace troupe {
namespace {

/// Without ".weight".
struct MtpNames {
  std::string prefix;  ///< Of the others.
  std::string layer;
  std::string_view embedding_norm;
  std::string_view hidden_norm;
  std::string_view projection;
  std::string_view final_norm;
};

template <class Spec>
bool is_kind(const Sublayer& sublayer) {
  return std::holds_alternative<Spec>(sublayer.spec);
}

/// Qwen's is a module beside the model, and DeepSeek's is stored as a layer after the last.
MtpNames find_mtp_names(const ModelConfig& head, const Weights& weights) {
  const bool is_qwen = is_kind<AttentionSpec>(head.sublayers.front());
  MtpNames names{"", "", "enorm", "hnorm", "eh_proj", "shared_head.norm"};
  if (is_qwen)
    names = {"", "layers.0.", "pre_fc_norm_embedding", "pre_fc_norm_hidden", "fc", "norm"};
  for (const WeightRoot& root : head.names.roots) {
    names.prefix = is_qwen ? fmt::format("{}mtp.", root.prefix)
                           : fmt::format("{}{}.{}.", root.prefix, root.layers, head.num_layers);
    if (weights.contains(fmt::format("{}{}.weight", names.prefix, names.projection))) return names;
  }
  throw SetupError(fmt::format(
      "--speculative-config asks for the MTP head, but the checkpoint has no {}.weight; converted "
      "and fine-tuned checkpoints often leave the head out",
      is_qwen ? "mtp.fc" : fmt::format("model.layers.{}.eh_proj", head.num_layers)));
}

void require_halves(const TensorView& projection) {
  if (projection.coded == nullptr) return;
  const Codec& codec = projection.coded->codec();
  const int group = codec.span_size > 0 ? codec.span_size : std::max(codec.group_size, 1);
  if (projection.coded->input_order().empty() && projection.cols / 2 % group == 0) return;
  throw SetupError(fmt::format(
      "the MTP head cannot be used, since {} is quantized in groups that span its two inputs",
      projection.coded->name()));
}

}  // namespace

ModelConfig describe_mtp_head(const ModelConfig& model) {
  const std::vector<Sublayer>& all = model.sublayers;
  const bool is_qwen = std::ranges::any_of(all, is_kind<DeltaNetSpec>);
  const auto attention =
      std::ranges::find_if(all, is_qwen ? is_kind<AttentionSpec> : is_kind<LatentAttentionSpec>);
  if (attention == all.end()) {
    throw SetupError(fmt::format(
        "--speculative-config asks for the MTP head, but Troupe runs only those of Qwen3.5, "
        "Qwen3-Next, DeepSeek-V3 and GLM-4.7-Flash, and this model's type is {}",
        model.family));
  }
  ModelConfig head = model;
  head.sublayers = {*attention, all.back()};
  return head;
}

MtpHead::MtpHead(Device& device, const ModelConfig& head, const Weights& weights,
                 const TransformerWeights& model, const RankSetup& setup)
    : device_(device),
      embedding_(model.token_embedding),
      output_(model.head),
      previous_(device.allocate(setup.max_rows, head.hidden_size)),
      residual_(device.allocate(setup.max_rows, head.hidden_size)),
      hidden_(device.allocate(setup.max_rows, head.hidden_size)),
      gathered_(device.allocate(setup.max_logit_rows, head.hidden_size)),
      logits_(device.allocate(setup.max_logit_rows, head.vocab_size, Precision::float32)) {
  const MtpNames names = find_mtp_names(head, weights);
  const int width = head.hidden_size;
  const TensorReader own(weights, head, names.prefix);
  const TensorReader layer = own.within(names.layer);
  embedding_norm_ = device.load_norm(own.norm(names.embedding_norm, width));
  hidden_norm_ = device.load_norm(own.norm(names.hidden_norm, width));
  const LinearWeights projection = own.linear(names.projection, width, 2 * width);
  require_halves(projection.weight.view);
  from_embedding_ = device.load_matrix({.parts = {projection.weight.view.slice_cols(0, width)}});
  from_hidden_ = device.load_matrix({.parts = {projection.weight.view.slice_cols(width, width)}});
  Workspace workspace(device, head.ropes, setup.max_rows, setup.max_positions);
  for (std::size_t i = 0; i < head.sublayers.size(); ++i) {
    const Sublayer& sublayer = head.sublayers[i];
    sublayers_.push_back({device.load_norm(layer.norm(sublayer.norm, width)),
                          load_layer(sublayer.spec, {device, head, setup.shard, workspace, own,
                                                     layer, sublayer.layer, setup.slots[i]})});
  }
  final_norm_ = device.load_norm(own.norm(names.final_norm, width));
}

void MtpHead::follow(Buffer hidden, int rows) {
  device_.add_norm(hidden, std::nullopt, hidden_norm_, previous_, rows);
}

void MtpHead::follow_own(std::span<const std::int32_t> rows) {
  device_.gather(hidden_, rows, gathered_);
  follow(gathered_, static_cast<int>(rows.size()));
}

void MtpHead::forward(int rows) {
  device_.embed(embedding_, std::nullopt, residual_, rows);
  device_.add_norm(residual_, std::nullopt, embedding_norm_, hidden_, rows);
  device_.linear(hidden_, from_embedding_, residual_, rows);
  device_.linear(previous_, from_hidden_, hidden_, rows);
  for (const auto& [norm, layer] : sublayers_) {
    device_.add_norm(residual_, hidden_, norm, hidden_, rows);
    layer->forward(residual_, hidden_, rows);
  }
  device_.add_norm(residual_, hidden_, final_norm_, hidden_, rows);
}

Buffer MtpHead::logits(std::span<const std::int32_t> rows) {
  device_.gather(hidden_, rows, gathered_);
  device_.linear(gathered_, output_, logits_, static_cast<int>(rows.size()));
  return logits_;
}

}  // namespace troupe
