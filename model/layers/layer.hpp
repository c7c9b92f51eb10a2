// The contract for a kind of layer: what it needs, how it loads, and how it runs.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/config.hpp"
#include "model/device/device.hpp"
#include "model/layers/shard.hpp"
#include "model/layers/tensor_reader.hpp"
#include "model/layers/workspace.hpp"

namespace troupe {

/// What is known of a rank's share of a layer before it is loaded.
struct LayerFacts {
  /// What the ranks cannot divide, such as "6 heads and 2 KV heads". The rest is then void.
  std::optional<std::string> indivisible;
  std::optional<AttentionShape> attention;
  int window = 0;
  std::optional<int> kv_source;    ///< The layer that `shared` attention reads.
  std::vector<StateLayer> states;  ///< Not yet placed.
  double active_weights = 0;       ///< Those that one row is multiplied by, on all ranks.
  /// Its keys and values are not read again, so all such layers, which are alike, share one place.
  bool keeps_nothing = false;
};

/// A layer's indices in the cache's two lists. Several states follow one another.
struct CacheSlots {
  int kv = 0;
  int first_state = 0;
};

/// All that loading a layer takes. Only the device outlives the loading.
struct LayerSource {
  Device& device;
  const ModelConfig& config;
  Shard shard;
  Workspace& workspace;
  TensorReader model_tensors;  ///< Those outside the layers.
  TensorReader tensors;        ///< This layer's.
  int layer = 0;
  CacheSlots slots;

  Matrix load(const LinearWeights& linear, Activation activation = Activation::none) const {
    return workspace.load_matrix(joined({&linear, 1}, activation));
  }

  /// The way back to the model's width from this rank's `share` of a layer's `inputs`.
  Matrix load_output(std::string_view name, int inputs, Share share, bool has_bias) const {
    return load(tensors.linear(name, config.hidden_size, inputs, has_bias).summed(shard, share));
  }
};

/// Its ops depend on `rows` alone, so they can be recorded.
class Layer {
 public:
  explicit Layer(const LayerSource& source) : is_whole_(source.shard.size == 1) {}
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  virtual ~Layer() = default;

  /// Comes before any layer's `forward`, with the tokens' embeddings.
  virtual void prepare(Buffer /*embedded*/, int /*rows*/) {}
  /// Replaces `hidden`, the normed residual, with the layer's output summed over the ranks.
  virtual void forward(Buffer residual, Buffer hidden, int rows) = 0;

 protected:
  /// A layer that was loaded whole has nothing to add, even on a device that is one of a group.
  void sum_over_ranks(Device& device, Buffer buffer, int rows) const {
    if (!is_whole_) device.all_reduce(buffer, rows);
  }

 private:
  bool is_whole_;
};

LayerFacts describe_layer(const LayerSpec& spec, const ModelConfig& config, Shard shard);
std::unique_ptr<Layer> load_layer(const LayerSpec& spec, const LayerSource& source);

/// Throws a SetupError, with the sizes that would work, unless that many ranks can share the model.
void require_divisible(const ModelConfig& config, int num_ranks);

}  // namespace troupe
