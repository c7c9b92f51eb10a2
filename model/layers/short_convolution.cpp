// LFM2's mixer: C * convolution(B * x), for three projections of the input. Ranks divide the
// channels.
#include <fmt/core.h>

#include "model/layers/kinds.hpp"
#include "model/layers/recurrent.hpp"

namespace troupe {
namespace {

class ShortConvolutionLayer final : public Layer {
 public:
  ShortConvolutionLayer(const ShortConvolutionSpec& spec, const LayerSource& source)
      : Layer(source), device_(source.device), slot_(source.slots.first_state) {
    const int width = source.config.hidden_size;
    const Share channels = source.shard.share_of(width);
    const LinearWeights bcx =
        source.tensors.linear("conv.in_proj", 3 * width, width, spec.has_bias);
    in_ = source.workspace.load_matrix(
        gated(bcx.outputs(channels), bcx.outputs(channels.after(2 * width)), Activation::none));
    gate_ = source.load(bcx.outputs(channels.after(width)));
    convolution_ = device_.load_convolution(read_convolution(
        source.tensors, "conv.conv", {width, spec.taps}, {&channels, 1}, spec.has_bias));
    out_ = source.load_output("conv.out_proj", width, channels, spec.has_bias);
    projected_ = source.workspace.buffer("gates", channels.count);
    convolved_ = source.workspace.buffer("mixed", channels.count);
  }

  void forward(Buffer /*residual*/, Buffer hidden, int rows) override {
    device_.linear(hidden, in_, projected_, rows);
    device_.convolve(projected_, convolution_, slot_, convolved_, rows);
    device_.linear(hidden, gate_, projected_, rows);
    device_.combine(convolved_, projected_, {Combination::Kind::multiply}, rows);
    device_.linear(convolved_, out_, hidden, rows);
    sum_over_ranks(device_, hidden, rows);
  }

 private:
  Device& device_;
  int slot_;
  Matrix in_{};
  Matrix gate_{};
  Convolution convolution_{};
  Matrix out_{};
  Buffer projected_{};
  Buffer convolved_{};
};

}  // namespace

LayerFacts describe_kind(const ShortConvolutionSpec& spec, const ModelConfig& config, Shard shard) {
  const int width = config.hidden_size;
  if (width % shard.size != 0) return {fmt::format("convolution of {} channels", width)};
  return {.states = {state_of(ConvolutionShape{width / shard.size, spec.taps})},
          .active_weights = 4.0 * width * width};
}

std::unique_ptr<Layer> load_kind(const ShortConvolutionSpec& spec, const LayerSource& source) {
  return std::make_unique<ShortConvolutionLayer>(spec, source);
}

}  // namespace troupe
