// Gemma 4's input for each layer, gated by the residual. The first layer makes those of all the
// layers. Every rank does the whole of it.
#include <cmath>
#include <numbers>

#include "model/layers/kinds.hpp"

namespace troupe {
namespace {

/// (table[token] * sqrt(size) + norm(projection(embedding) / sqrt(hidden))) / sqrt(2)
class InputMaker {
 public:
  InputMaker(const LayerInputSpec& spec, const LayerSource& source) {
    const ModelConfig& config = source.config;
    const TensorReader& tensors = source.model_tensors;
    const int width = config.num_layers * spec.size;
    const Tensor table = tensors.table("embed_tokens_per_layer", spec.table_rows, width);
    table_ = source.device.load_matrix(
        {.parts = {table.view}, .embedding_scale = static_cast<float>(std::sqrt(spec.size / 2.0))});
    projection_ =
        source.load(tensors.linear("per_layer_model_projection", width, config.hidden_size));
    // Before an RMS norm, a division only makes the epsilon count for more.
    NormSpec norm{.epsilon = config.norm_epsilon * config.hidden_size, .group_size = spec.size};
    const std::vector<float> weight = tensors.norm("per_layer_projection_norm", spec.size).weight;
    for (int at = 0; at < width; ++at)
      norm.weight.push_back(weight[at % spec.size] / std::numbers::sqrt2_v<float>);
    norm_ = source.device.load_norm(norm);
    looked_up_ = source.workspace.buffer("looked up", width);
  }

  void run(Device& device, Buffer embedded, Buffer inputs, int rows) const {
    device.linear(embedded, projection_, inputs, rows);
    device.normalize(inputs, norm_, rows);
    device.embed(table_, std::nullopt, looked_up_, rows);
    device.combine(inputs, looked_up_, {Combination::Kind::add}, rows);
  }

 private:
  Matrix table_{};
  Matrix projection_{};
  Norm norm_{};
  Buffer looked_up_{};
};

class LayerInputLayer final : public Layer {
 public:
  LayerInputLayer(const LayerInputSpec& spec, const LayerSource& source)
      : Layer(source), device_(source.device), first_column_(source.layer * spec.size) {
    const int width = source.config.hidden_size;
    if (source.layer == 0) maker_.emplace(spec, source);
    gate_ = source.load(source.tensors.linear("per_layer_input_gate", spec.size, width),
                        spec.activation);
    out_ = source.load(source.tensors.linear("per_layer_projection", width, spec.size));
    inputs_ = source.workspace.buffer("layer inputs", source.config.num_layers * spec.size);
    gates_ = source.workspace.buffer("gates", spec.size);
  }

  void prepare(Buffer embedded, int rows) override {
    if (maker_) maker_->run(device_, embedded, inputs_, rows);
  }

  void forward(Buffer /*residual*/, Buffer hidden, int rows) override {
    device_.linear(hidden, gate_, gates_, rows);
    device_.combine(gates_, inputs_, {Combination::Kind::multiply, first_column_}, rows);
    device_.linear(gates_, out_, hidden, rows);
  }

 private:
  Device& device_;
  int first_column_;
  std::optional<InputMaker> maker_;
  Matrix gate_{};
  Matrix out_{};
  Buffer inputs_{};  ///< [rows, layers * size]
  Buffer gates_{};   ///< [rows, size]
};

}  // namespace

LayerFacts describe_kind(const LayerInputSpec& spec, const ModelConfig& config, Shard /*shard*/) {
  return {.active_weights = 3.0 * spec.size * config.hidden_size};
}

std::unique_ptr<Layer> load_kind(const LayerInputSpec& spec, const LayerSource& source) {
  return std::make_unique<LayerInputLayer>(spec, source);
}

}  // namespace troupe
