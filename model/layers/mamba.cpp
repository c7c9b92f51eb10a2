// Mamba-2: where its checkpoints keep what a scan layer needs.
#include <array>

#include "model/layers/kinds.hpp"
#include "model/layers/recurrent.hpp"

namespace troupe {

LayerFacts describe_kind(const MambaSpec& spec, const ModelConfig& config, Shard shard) {
  return describe_scan(spec.shape, spec.taps, config, shard);
}

/// The projection's outputs are z, then the convolution's channels x, B and C, and then dt.
std::unique_ptr<Layer> load_kind(const MambaSpec& spec, const LayerSource& source) {
  const TensorReader tensors = source.tensors.within("mixer.");
  const ScanShape& whole = spec.shape;
  const Shard shard = source.shard;
  const int width = source.config.hidden_size;
  const int inner = whole.value_width();
  const Share heads = shard.share_of(whole.num_heads);
  const Share values = shard.share_of(inner);
  const Share keys = shard.share_of(whole.key_width()).after(inner);
  const std::array channels{keys.after(whole.key_width()), keys, values};
  const LinearWeights in =
      tensors.linear("in_proj", inner + whole.qkv_width() + whole.num_heads, width, spec.has_bias);

  ScanWeights weights{
      .gates = {in.outputs(heads.after(inner + whole.qkv_width()))},
      .output_gate = {in.outputs(values)},
      .convolution = read_convolution(tensors, "conv1d", {whole.qkv_width(), spec.taps}, channels,
                                      spec.convolution_bias),
      .scan = read_scan(tensors, whole, shard),
      // Without the type's name, GCC 12 destroys it twice if a later tensor is refused.
      .norm = NormSpec{.epsilon = source.config.norm_epsilon,
                       .weight = slice_of(tensors.floats("norm.weight", {inner}), values),
                       .group_size = inner / whole.num_key_heads},
      .gates_before_norm = true,
      .out = tensors.linear("out_proj", width, inner, spec.has_bias).summed(shard, values)};
  for (const Share run : channels) weights.qkv.push_back(in.outputs(run.after(inner)));
  weights.convolution.has_silu = true;
  weights.scan.skip = slice_of(tensors.floats("D", {whole.num_heads}), heads);
  return load_scan_layer(weights, source);
}

}  // namespace troupe
