#include "model/layers/transformer_weights.hpp"

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

#include <fmt/format.h>

#include "model/checkpoint/audited_weights.hpp"

namespace troupe {
namespace {

std::string layers_prefix(const WeightRoot& root) {
  return fmt::format("{}{}.", root.prefix, root.layers);
}

/// The root with the most of three tensors that every model has, and the first of several.
WeightRoot find_root(const ModelConfig& config, const Weights& weights) {
  const auto has = [&](std::string_view prefix, std::string_view name) {
    return weights.contains(fmt::format("{}{}.weight", prefix, name)) ? 1 : 0;
  };
  return *std::ranges::max_element(config.names.roots, {}, [&](const WeightRoot& root) {
    return has(root.prefix, config.names.final_norm) +
           has(root.prefix, config.names.token_embedding) +
           has(layers_prefix(root) + "0.", config.sublayers.front().norm);
  });
}

class ModelLoader {
 public:
  ModelLoader(Device& device, const ModelConfig& config, const Weights& weights,
              const RankSetup& setup)
      : device_(device),
        config_(config),
        names_(config.names),
        setup_(setup),
        root_(find_root(config, weights)),
        all_(weights, config, ""),
        model_(all_.within(root_.prefix)),
        workspace_(device, config.ropes, setup.max_rows, setup.max_positions) {}

  /// The largest tensors go first, while there is still room for a second copy of them.
  TransformerWeights load() {
    TransformerWeights loaded;
    load_vocabularies(loaded);
    if (!names_.position_embedding.empty()) loaded.position_embedding = load_positions();
    if (!names_.type_embedding.empty()) loaded.type_embedding = load_token_types();
    const Sublayer* before = nullptr;
    for (std::size_t i = 0; i < config_.sublayers.size(); ++i) {
      const Sublayer& sublayer = config_.sublayers[i];
      loaded.sublayers.push_back(
          {load_norm_between(before, &sublayer),
           load_layer(sublayer.spec, {device_, config_, setup_.shard, workspace_, model_,
                                      tensors_of(sublayer), sublayer.layer, setup_.slots[i]})});
      before = &sublayer;
    }
    loaded.final_norm = load_norm_between(before, nullptr);
    if (config_.pooler) loaded.pooler = load_pooler(*config_.pooler);
    loaded.adaptable = workspace_.adaptable();
    return loaded;
  }

  std::vector<std::string> unused() const {
    std::vector<std::string> starts = names_.unused;
    for (std::string& start : starts) start.insert(0, layers_prefix(root_));
    if (config_.pooler) {
      // A checkpoint may have heads for other tasks than the one that is served.
      starts.insert(starts.end(), {fmt::format("{}.", root_.head), model_.path("pooler."), "cls.",
                                   "classifier.", "score."});
    }
    return starts;
  }

 private:
  TensorReader tensors_of(const Sublayer& sublayer) const {
    return all_.within(fmt::format("{}{}.", layers_prefix(root_), sublayer.layer));
  }

  void load_vocabularies(TransformerWeights& loaded) {
    const bool tied = !config_.pooler && is_tied();
    loaded.token_embedding = load_vocabulary(token_embedding_name(), config_.embedding_scale, tied);
    if (config_.pooler) return;
    loaded.head = tied ? loaded.token_embedding : load_vocabulary(root_.head, 1, /*is_head=*/true);
  }

  bool is_tied() const { return config_.tied_embeddings && !stores_different_head(); }

  /// A tied pair is saved under one of its names, and some tools keep the head's.
  std::string token_embedding_name() const {
    const std::string name = model_.path(names_.token_embedding);
    const bool only_head =
        config_.tied_embeddings && !all_.has_weight(name) && all_.has_weight(root_.head);
    return only_head ? std::string(root_.head) : name;
  }

  /// Fine-tuning can part a tied pair and leave the config as it was. `transformers` then uses
  /// both.
  bool stores_different_head() const {
    const std::string embedding_name = model_.path(names_.token_embedding);
    if (!all_.has_weight(root_.head) || !all_.has_weight(embedding_name)) return false;
    const Tensor head = read_vocabulary(root_.head);
    const Tensor embedding = read_vocabulary(embedding_name);
    const TensorView& view = head.view;
    return view.coded != nullptr || embedding.view.coded != nullptr ||
           view.dtype != embedding.view.dtype ||
           std::memcmp(view.data, embedding.view.data,
                       view.rows * view.cols * size_of(view.dtype)) != 0;
  }

  Tensor read_vocabulary(std::string_view name) const {
    return all_.table(name, config_.vocab_size, config_.hidden_size);
  }

  Matrix load_vocabulary(std::string_view name, float scale, bool is_head) {
    const Tensor table = read_vocabulary(name);
    MatrixSpec spec{.parts = {table.view}, .embedding_scale = scale};
    if (is_head) {
      spec.input_sizes = model_.norm(names_.final_norm, config_.hidden_size).weight;
      spec.limit = config_.logit_cap;
      if (spec.limit > 0) spec.activation = Activation::soft_cap;
    }
    return device_.load_matrix(spec);
  }

  Matrix load_positions() {
    const int offset = config_.position_offset;
    const Tensor table = model_.table(names_.position_embedding, offset + config_.max_positions,
                                      config_.hidden_size);
    return device_.load_matrix({.parts = {table.view.slice_rows(offset, config_.max_positions)}});
  }

  /// Devices know two types. In a model that has one, it stands for both.
  Matrix load_token_types() {
    const int count = config_.num_token_types;
    const Tensor table = model_.table(names_.type_embedding, count, config_.hidden_size);
    return device_.load_matrix(
        {.parts = {table.view.slice_rows(0, 1), table.view.slice_rows(count > 1 ? 1 : 0, 1)},
         .is_exact = true});
  }

  std::unique_ptr<Pooler> load_pooler(const PoolerSpec& spec) {
    std::vector<Matrix> head;
    for (int inputs = config_.hidden_size; const HeadLayer& layer : spec.head) {
      const std::vector<LinearWeights> parts = read_head_layer(layer, inputs);
      MatrixSpec matrix = joined(parts, layer.activation);
      matrix.limit = 1;
      matrix.is_exact = true;
      head.push_back(device_.load_matrix(matrix));
      inputs = layer.outputs;
    }
    return std::make_unique<Pooler>(device_, spec, std::move(head), config_.hidden_size,
                                    setup_.max_logit_rows);
  }

  std::vector<LinearWeights> read_head_layer(const HeadLayer& layer, int inputs) const {
    using enum HeadLayer::Place;
    const auto read = [&](const Weights& from, const std::string& stem) {
      return std::vector{LinearWeights{
          from.matrix(stem + ".weight", layer.outputs, inputs),
          layer.has_bias ? from.vector(stem + ".bias", layer.outputs) : std::vector<float>()}};
    };
    if (layer.place == folder)
      return read(*open_safetensors(ModelFolder(layer.name), DType::f32), "linear");
    if (layer.place != tokens)
      return read(all_.weights(), layer.place == root ? model_.path(layer.name) : layer.name);
    const LinearWeights whole{
        read_vocabulary(is_tied() ? token_embedding_name() : std::string(root_.head))};
    std::vector<LinearWeights> rows;
    rows.reserve(layer.tokens.size());
    for (const TokenId token : layer.tokens) rows.push_back(whole.outputs({token, 1}));
    return rows;
  }

  /// Either is null at its end of the model.
  Norm load_norm_between(const Sublayer* before, const Sublayer* after) {
    const Sublayer* owner = config_.is_encoder ? before : after;
    return owner != nullptr ? load_norm(tensors_of(*owner), owner->norm, before)
                            : load_norm(model_, names_.final_norm, before);
  }

  /// One op adds a sublayer's output to the residual and norms the sum, so this also takes what
  /// the sublayer `before` does on its way out.
  Norm load_norm(const TensorReader& tensors, std::string_view name, const Sublayer* before) {
    const int width = config_.hidden_size;
    NormSpec spec =
        name.empty() ? NormSpec{NormKind::none, config_.norm_epsilon, std::vector<float>(width, 1)}
                     : tensors.norm(name, width);
    if (before != nullptr && !before->output_norm.empty())
      spec.delta_weight = tensors_of(*before).norm(before->output_norm, width).weight;
    if (before != nullptr && !before->residual_scale.empty())
      spec.residual_scale = tensors_of(*before).floats(before->residual_scale, {1})[0];
    spec.replaces_residual = config_.is_encoder;
    return device_.load_norm(spec);
  }

  Device& device_;
  const ModelConfig& config_;
  const WeightNames& names_;
  const RankSetup& setup_;
  WeightRoot root_;
  TensorReader all_;
  TensorReader model_;  ///< Under the root's prefix.
  Workspace workspace_;
};

}  // namespace

TransformerWeights load_transformer_weights(Device& device, const ModelConfig& config,
                                            const Weights& weights, const RankSetup& setup) {
  const AuditedWeights audited(weights);
  ModelLoader loader(device, config, audited, setup);
  TransformerWeights loaded = loader.load();
  if (setup.shard.rank == 0) audited.require_all_read(config.family, loader.unused());
  return loaded;
}

}  // namespace troupe
