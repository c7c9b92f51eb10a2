// The dense feed-forward, which mixtures use too. Ranks divide its columns.
#pragma once

#include <optional>

#include "model/layers/layer.hpp"

namespace troupe {

/// The way up of an MLP, for all ranks.
struct UpWeights {
  std::optional<LinearWeights> gate;
  LinearWeights up;

  static UpWeights read(const TensorReader& tensors, const MlpSpec& spec, int inputs);
  /// The views in it are of this one's tensors.
  MatrixSpec matrix(Share columns, Activation activation) const;
};

class Mlp {
 public:
  Mlp(const MlpSpec& spec, const LayerSource& source);

  /// Replaces `hidden` with this rank's part of the sum.
  void run(Buffer hidden, int rows) const;

 private:
  Device& device_;
  Matrix up_;
  Matrix down_;
  Buffer expanded_;  ///< [rows, columns]
};

LayerFacts describe_mlp(const MlpSpec& spec, int width, Shard shard);

}  // namespace troupe
