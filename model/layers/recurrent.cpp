#include "model/layers/recurrent.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

#include <fmt/core.h>

#include "core/support/arithmetic.hpp"

namespace troupe {
namespace {

std::int64_t aligned_bytes(int floats) {
  return round_up(floats * size_of(DType::f32), cache_alignment);
}

class ScanLayer final : public Layer {
 public:
  ScanLayer(const ScanWeights& weights, const LayerSource& source)
      : Layer(source),
        device_(source.device),
        slot_(source.slots.first_state),
        gates_before_norm_(weights.gates_before_norm),
        qkv_(source.workspace.load_matrix(joined(weights.qkv))),
        gates_(load_exact(joined(weights.gates), source)),
        output_gate_(source.workspace.load_matrix(joined(weights.output_gate, Activation::silu))),
        convolution_(device_.load_convolution(weights.convolution)),
        scan_(device_.load_scan(weights.scan)),
        norm_(device_.load_norm(weights.norm)),
        out_(source.load(weights.out)),
        projected_(source.workspace.buffer("qkv", weights.scan.shape.qkv_width())),
        convolved_(source.workspace.buffer("convolved", weights.scan.shape.qkv_width())),
        steering_(source.workspace.buffer("steering", weights.scan.shape.gates_width(),
                                          Precision::float32)),
        scanned_(source.workspace.buffer("mixed", weights.scan.shape.value_width())),
        output_gates_(source.workspace.buffer("gates", weights.scan.shape.value_width())) {}

  void forward(Buffer /*residual*/, Buffer hidden, int rows) override {
    device_.linear(hidden, qkv_, projected_, rows);
    device_.linear(hidden, gates_, steering_, rows);
    device_.linear(hidden, output_gate_, output_gates_, rows);
    device_.convolve(projected_, convolution_, slot_, convolved_, rows);
    device_.scan(convolved_, steering_, scan_, slot_ + 1, scanned_, rows);
    if (!gates_before_norm_) device_.normalize(scanned_, norm_, rows);
    device_.combine(scanned_, output_gates_, {Combination::Kind::multiply}, rows);
    if (gates_before_norm_) device_.normalize(scanned_, norm_, rows);
    device_.linear(scanned_, out_, hidden, rows);
    sum_over_ranks(device_, hidden, rows);
  }

 private:
  /// An error in a decay compounds over the positions.
  static Matrix load_exact(MatrixSpec spec, const LayerSource& source) {
    spec.is_exact = true;
    return source.workspace.load_matrix(spec);
  }

  Device& device_;
  int slot_;  ///< The convolution's. The scan's is the next.
  bool gates_before_norm_;
  Matrix qkv_;
  Matrix gates_;
  Matrix output_gate_;
  Convolution convolution_;
  Scan scan_;
  Norm norm_;
  Matrix out_;
  Buffer projected_;
  Buffer convolved_;
  Buffer steering_;
  Buffer scanned_;
  Buffer output_gates_;
};

}  // namespace

StateLayer state_of(const ConvolutionShape& shape) {
  return {shape.num_units(), aligned_bytes(shape.unit_floats())};
}

StateLayer state_of(const ScanShape& shape) {
  return {shape.num_heads, aligned_bytes(shape.unit_floats())};
}

ConvolutionSpec read_convolution(const TensorReader& tensors, std::string_view name,
                                 const ConvolutionShape& whole, std::span<const Share> runs,
                                 bool has_bias) {
  const TensorReader own = tensors.within(name);
  const std::vector<float> weight = own.floats(".weight", {whole.channels, 1, whole.taps});
  const std::vector<float> bias =
      has_bias ? own.floats(".bias", {whole.channels}) : std::vector<float>(whole.channels);
  ConvolutionSpec spec{.shape = {.taps = whole.taps}};
  for (const Share run : runs) {
    spec.shape.channels += run.count;
    std::ranges::copy(slice_of(weight, run.times(whole.taps)), std::back_inserter(spec.weight));
    std::ranges::copy(slice_of(bias, run), std::back_inserter(spec.bias));
  }
  return spec;
}

ScanShape share_of_scan(const ScanShape& whole, Shard shard) {
  ScanShape share = whole;
  share.num_key_heads /= shard.size;
  share.num_heads /= shard.size;
  return share;
}

LayerFacts describe_scan(const ScanShape& whole, int taps, const ModelConfig& config, Shard shard) {
  if (whole.num_key_heads % shard.size != 0)
    return {fmt::format("{} groups of recurrent heads", whole.num_key_heads)};
  const ScanShape share = share_of_scan(whole, shard);
  const double outputs = whole.qkv_width() + whole.gates_width() + 2.0 * whole.value_width();
  return {.states = {state_of(ConvolutionShape{share.qkv_width(), taps}), state_of(share)},
          .active_weights = outputs * config.hidden_size};
}

ScanSpec read_scan(const TensorReader& tensors, const ScanShape& whole, Shard shard) {
  const Share heads = shard.share_of(whole.num_heads);
  ScanSpec spec{.shape = share_of_scan(whole, shard),
                .rate = slice_of(tensors.floats("A_log", {whole.num_heads}), heads),
                .dt_bias = slice_of(tensors.floats("dt_bias", {whole.num_heads}), heads)};
  for (float& rate : spec.rate) rate = std::exp(rate);
  return spec;
}

std::unique_ptr<Layer> load_scan_layer(const ScanWeights& weights, const LayerSource& source) {
  return std::make_unique<ScanLayer>(weights, source);
}

}  // namespace troupe
