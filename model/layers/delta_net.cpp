// The gated delta net: where its checkpoints keep what a scan layer needs.
#include <array>

#include "model/layers/kinds.hpp"
#include "model/layers/recurrent.hpp"

namespace troupe {
namespace {

/// A rank's queries, keys and values, among those of all ranks.
std::array<Share, 3> delta_channels(const ScanShape& whole, Shard shard) {
  const Share keys = shard.share_of(whole.key_width());
  return {keys, keys.after(whole.key_width()),
          shard.share_of(whole.value_width()).after(2 * whole.key_width())};
}

ScanWeights read_separate(const ScanShape& whole, const TensorReader& tensors, int width,
                          Shard shard) {
  ScanWeights weights;
  const LinearWeights qkv = tensors.linear("in_proj_qkv", whole.qkv_width(), width);
  for (const Share run : delta_channels(whole, shard)) weights.qkv.push_back(qkv.outputs(run));
  for (const char* name : {"in_proj_a", "in_proj_b"}) {
    weights.gates.push_back(
        tensors.linear(name, whole.num_heads, width).outputs(shard.share_of(whole.num_heads)));
  }
  weights.output_gate = {tensors.linear("in_proj_z", whole.value_width(), width)
                             .outputs(shard.share_of(whole.value_width()))};
  return weights;
}

/// Each key head has a run of q, k, v and z in one matrix, and a run of b and a in another.
ScanWeights read_fused(const ScanShape& whole, const TensorReader& tensors, int width,
                       Shard shard) {
  const int group = whole.num_heads / whole.num_key_heads;
  const int key = whole.key_size;
  const int values = group * whole.value_size;
  const LinearWeights qkvz =
      tensors.linear("in_proj_qkvz", whole.qkv_width() + whole.value_width(), width);
  const LinearWeights ba = tensors.linear("in_proj_ba", whole.gates_width(), width);
  const Share heads = shard.share_of(whole.num_key_heads);
  const auto take = [&](const LinearWeights& from, Share run, std::vector<LinearWeights>& to) {
    const auto stride = static_cast<int>(from.weight.view.rows / whole.num_key_heads);
    for (int head = heads.first; head < heads.first + heads.count; ++head)
      to.push_back(from.outputs(run.after(head * stride)));
  };
  ScanWeights weights;
  take(qkvz, {0, key}, weights.qkv);
  take(qkvz, {key, key}, weights.qkv);
  take(qkvz, {2 * key, values}, weights.qkv);
  take(qkvz, {2 * key + values, values}, weights.output_gate);
  take(ba, {group, group}, weights.gates);
  take(ba, {0, group}, weights.gates);
  return weights;
}

}  // namespace

LayerFacts describe_kind(const DeltaNetSpec& spec, const ModelConfig& config, Shard shard) {
  return describe_scan(spec.shape, spec.taps, config, shard);
}

std::unique_ptr<Layer> load_kind(const DeltaNetSpec& spec, const LayerSource& source) {
  const TensorReader tensors = source.tensors.within("linear_attn.");
  const ScanShape& whole = spec.shape;
  const Shard shard = source.shard;
  const int width = source.config.hidden_size;
  ScanWeights weights = (spec.is_fused ? read_fused : read_separate)(whole, tensors, width, shard);
  weights.convolution = read_convolution(tensors, "conv1d", {whole.qkv_width(), spec.taps},
                                         delta_channels(whole, shard), /*has_bias=*/false);
  weights.convolution.has_silu = true;
  weights.scan = read_scan(tensors, whole, shard);
  // Every head has the same weight and, alone of the model's norms, it is stored as it is used.
  const std::vector<float> of_a_head = tensors.floats("norm.weight", {whole.value_size});
  weights.norm = {.epsilon = source.config.norm_epsilon, .group_size = whole.value_size};
  for (int head = 0; head < weights.scan.shape.num_heads; ++head)
    weights.norm.weight.insert(weights.norm.weight.end(), of_a_head.begin(), of_a_head.end());
  weights.out = tensors.linear("out_proj", width, whole.value_width())
                    .summed(shard, shard.share_of(whole.value_width()));
  return load_scan_layer(weights, source);
}

}  // namespace troupe
