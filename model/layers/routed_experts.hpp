// A router and its experts. Every rank routes alike, and has some columns of every expert.
#pragma once

#include <optional>

#include "model/layers/layer.hpp"

namespace troupe {

class RoutedExperts {
 public:
  RoutedExperts(const RoutedSpec& spec, const LayerSource& source);

  void route(Buffer in, int rows) const;
  /// Writes this rank's part of the sum, as last routed. `out` may be `in`.
  void mix(Buffer in, Buffer out, int rows) const;

 private:
  /// For experts that work in a narrower space than the model's.
  struct Latent {
    Matrix into;
    Matrix out_of;
    Buffer buffer;
  };

  Device& device_;
  Matrix router_{};
  Mixture mixture_;
  std::optional<Latent> latent_;
  Buffer logits_;  ///< [rows, experts]
};

/// With the MLP that every row uses, if there is one.
LayerFacts describe_routed(const RoutedSpec& spec, const std::optional<MlpSpec>& shared,
                           const ModelConfig& config, Shard shard);

}  // namespace troupe
