#include "model/layers/transformer_weights.hpp"

#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "model/checkpoint/audited_weights.hpp"

namespace troupe {
namespace {

/// Part or all of a linear layer. It keeps its tensor in memory.
struct Linear {
  Tensor weight;            ///< [outputs, inputs]
  std::vector<float> bias;  ///< Empty, or [outputs].

  Linear outputs(Share range) const {
    Linear part{{weight.view.slice_rows(range.first, range.count), weight.storage}};
    if (!bias.empty()) {
      part.bias.assign(bias.begin() + range.first, bias.begin() + range.first + range.count);
    }
    return part;
  }
};

class Loader {
 public:
  Loader(Device& device, const ModelConfig& config, const Weights& weights, Shard shard)
      : device_(device),
        config_(config),
        names_(config.names),
        weights_(weights),
        rank_(shard.rank),
        ranges_(divide_model(config, shard)),
        root_(find_root()) {}

  /// The largest tensors go first, while there is still room for a second copy of them.
  TransformerWeights load() {
    const bool tied = config_.tied_embeddings && !stores_different_head();
    TransformerWeights loaded;
    loaded.token_embedding = load_vocabulary(token_embedding_name(), config_.embedding_scale, tied);
    loaded.head = tied ? loaded.token_embedding : load_vocabulary(root_.head, 1, /*is_head=*/true);
    if (!names_.position_embedding.empty()) loaded.position_embedding = load_positions();
    for (int layer = 0; layer < config_.num_layers; ++layer) {
      loaded.layers.push_back(load_layer(layer));
    }
    loaded.final_norm =
        load_norm(path(names_.final_norm), config_.num_layers - 1, names_.mlp_out_norm);
    return loaded;
  }

 private:
  bool has_weight(std::string_view name) const {
    return weights_.contains(fmt::format("{}.weight", name));
  }

  WeightRoot find_root() const {
    const auto& [usual, other] = names_.roots;
    return has_weight(fmt::format("{}{}", other.prefix, names_.final_norm)) ? other : usual;
  }

  std::string path(std::string_view name) const { return fmt::format("{}{}", root_.prefix, name); }

  std::string path(int layer, std::string_view name) const {
    return fmt::format("{}{}.{}.{}", root_.prefix, names_.layers, layer, name);
  }

  /// A tied pair is saved under one of its names, and some tools keep the head's.
  std::string token_embedding_name() const {
    const std::string name = path(names_.token_embedding);
    const bool only_head = config_.tied_embeddings && !has_weight(name) && has_weight(root_.head);
    return only_head ? std::string(root_.head) : name;
  }

  /// Fine-tuning can part a tied pair and leave the config as it was. `transformers` then uses
  /// both.
  bool stores_different_head() const {
    const std::string embedding_name = path(names_.token_embedding);
    if (!has_weight(root_.head) || !has_weight(embedding_name)) return false;
    const Tensor head = read_table(root_.head, config_.vocab_size);
    const Tensor embedding = read_table(embedding_name, config_.vocab_size);
    const TensorView& view = head.view;
    return view.dtype != embedding.view.dtype ||
           std::memcmp(view.data, embedding.view.data,
                       view.rows * view.cols * size_of(view.dtype)) != 0;
  }

  Share columns_of(Share heads) const {
    return {heads.first * config_.head_size, heads.count * config_.head_size};
  }

  Linear read(const std::string& name, int outputs, int inputs, bool has_bias) const {
    Linear linear;
    if (names_.transposed) {
      linear.weight = weights_.matrix(name + ".weight", inputs, outputs);
      linear.weight.view = linear.weight.view.transposed();
    } else {
      linear.weight = weights_.matrix(name + ".weight", outputs, inputs);
    }
    if (has_bias) linear.bias = weights_.vector(name + ".bias", outputs);
    return linear;
  }

  /// The queries, keys and values of all ranks.
  std::vector<Linear> read_qkv(int layer) const {
    const int queries = config_.num_heads * config_.head_size;
    const int keys = config_.num_kv_heads * config_.head_size;
    const auto read_part = [&](std::string_view name, int outputs) {
      return read(path(layer, name), outputs, config_.hidden_size, config_.qkv_bias);
    };
    if (names_.fused_qkv.empty()) {
      return {read_part(names_.query, queries), read_part(names_.key, keys),
              read_part(names_.value, keys)};
    }
    const Linear fused = read_part(names_.fused_qkv, queries + 2 * keys);
    return {fused.outputs({0, queries}), fused.outputs({queries, keys}),
            fused.outputs({queries + keys, keys})};
  }

  /// The MLP's way up and then its gate, if it has one, for all ranks.
  std::vector<Linear> read_up_and_gate(int layer) const {
    const int size = config_.mlp_size;
    const auto read_part = [&](std::string_view name, int outputs) {
      return read(path(layer, name), outputs, config_.hidden_size, config_.mlp_bias);
    };
    if (!names_.fused_gate_up.empty()) {
      const Linear fused = read_part(names_.fused_gate_up, 2 * size);
      return {fused.outputs({size, size}), fused.outputs({0, size})};
    }
    if (names_.gate.empty()) return {read_part(names_.up, size)};
    return {read_part(names_.up, size), read_part(names_.gate, size)};
  }

  Tensor read_table(std::string_view name, int rows) const {
    return weights_.matrix(fmt::format("{}.weight", name), rows, config_.hidden_size);
  }

  Matrix load_vocabulary(std::string_view name, float scale, bool is_head) {
    const Tensor table = read_table(name, config_.vocab_size);
    MatrixSpec spec{.parts = {table.view}, .embedding_scale = scale};
    if (is_head) spec.input_sizes = read_norm_weight(path(names_.final_norm), config_.hidden_size);
    return device_.load_matrix(spec);
  }

  Matrix load_positions() {
    const int offset = config_.position_offset;
    const Tensor table =
        read_table(path(names_.position_embedding), offset + config_.max_positions);
    return device_.load_matrix({.parts = {table.view.slice_rows(offset, config_.max_positions)}});
  }

  std::vector<float> read_norm_weight(const std::string& name, int width) const {
    std::vector<float> weight = weights_.vector(name + ".weight", width);
    for (float& value : weight) value += config_.norm_weight_offset;
    return weight;
  }

  /// One op adds a block's output to the residual and norms the sum, so this also takes the norm
  /// of that output, if there is one.
  Norm load_norm(const std::string& name, int output_layer, std::string_view output_norm) {
    const int width = config_.hidden_size;
    NormSpec spec{config_.norm, config_.norm_epsilon, read_norm_weight(name, width)};
    if (spec.kind == NormKind::layer) spec.bias = weights_.vector(name + ".bias", width);
    if (output_layer >= 0 && !output_norm.empty()) {
      spec.delta_weight = read_norm_weight(path(output_layer, output_norm), width);
    }
    return device_.load_norm(spec);
  }

  std::optional<HeadNorms> load_head_norms(int layer) {
    if (names_.query_norm.empty()) return std::nullopt;
    const auto load_one = [&](std::string_view name) {
      return device_.load_norm({NormKind::rms, config_.norm_epsilon,
                                read_norm_weight(path(layer, name), config_.head_size)});
    };
    return HeadNorms{load_one(names_.query_norm), load_one(names_.key_norm)};
  }

  Matrix load_qkv(int layer) {
    const std::vector<Linear> whole = read_qkv(layer);
    MatrixSpec spec;
    for (std::size_t i = 0; i < whole.size(); ++i) {
      const Linear part = whole[i].outputs(columns_of(i == 0 ? ranges_.heads : ranges_.kv_heads));
      spec.parts.push_back(part.weight.view);
      spec.bias.insert(spec.bias.end(), part.bias.begin(), part.bias.end());
    }
    return device_.load_matrix(spec);
  }

  Matrix load_up(int layer) {
    const std::vector<Linear> whole = read_up_and_gate(layer);
    const Linear up = whole.front().outputs(ranges_.mlp_columns);
    MatrixSpec spec{.parts = {up.weight.view}, .bias = up.bias, .activation = config_.activation};
    if (whole.size() > 1) {
      const Linear gate = whole.back().outputs(ranges_.mlp_columns);
      spec.gate = gate.weight.view;
      spec.gate_bias = gate.bias;
    }
    return device_.load_matrix(spec);
  }

  /// A matrix whose outputs are summed over the ranks, so only one of them may add the bias.
  Matrix load_summed(const std::string& name, int inputs, Share share, bool has_bias) {
    const Linear whole = read(name, config_.hidden_size, inputs, has_bias && rank_ == 0);
    return device_.load_matrix(
        {.parts = {whole.weight.view.slice_cols(share.first, share.count)}, .bias = whole.bias});
  }

  LayerWeights load_layer(int layer) {
    return {
        .attention_norm =
            load_norm(path(layer, names_.attention_norm), layer - 1, names_.mlp_out_norm),
        .qkv = load_qkv(layer),
        .head_norms = load_head_norms(layer),
        .attention_out =
            load_summed(path(layer, names_.attention_out), config_.num_heads * config_.head_size,
                        columns_of(ranges_.heads), config_.attention_out_bias),
        .mlp_norm = load_norm(path(layer, names_.mlp_norm), layer, names_.attention_out_norm),
        .up = load_up(layer),
        .down = load_summed(path(layer, names_.down), config_.mlp_size, ranges_.mlp_columns,
                            config_.mlp_bias),
    };
  }

  Device& device_;
  const ModelConfig& config_;
  const WeightNames& names_;
  const Weights& weights_;
  int rank_;
  ShardRanges ranges_;
  WeightRoot root_;
};

}  // namespace

TransformerWeights load_transformer_weights(Device& device, const ModelConfig& config,
                                            const Weights& weights, Shard shard) {
  const AuditedWeights audited(weights);
  TransformerWeights loaded = Loader(device, config, audited, shard).load();
  if (shard.rank == 0) audited.require_all_read(config.family);  // The others skip some biases.
  return loaded;
}

}  // namespace troupe
