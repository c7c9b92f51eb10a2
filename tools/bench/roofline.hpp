// The most tokens a second that a machine's two ceilings allow a workload, by arithmetic.
#pragma once

#include <string>

#include "cpu/runtime/ceilings.hpp"
#include "tools/bench/workload.hpp"

namespace troupe {
struct ModelConfig;
}

namespace troupe::bench {

struct CeilingOptions {
  std::string model;  ///< A folder or a hub name. Only its config is used.
  int threads = 0;
  int weight_bits = 16;
  int kv_bits = 16;
};

/// The least that a model must read and compute.
class Roofline {
 public:
  Roofline(const ModelConfig& config, int weight_bits, int kv_bits);
  /// Throws SetupError.
  static Roofline load(const CeilingOptions& options);

  /// The lengths must be fixed, and the requests there from the start.
  double tokens_per_second(const Workload& workload, const Ceilings& ceilings) const;

 private:
  double seconds_for_wave(const Workload& workload, int requests, const Ceilings& ceilings) const;
  /// Of the last `count` positions, those that a query sees, summed over the layers.
  double positions_seen(double count) const;

  double layer_weights_;  ///< Of all layers.
  double head_weights_;
  double weight_bytes_;
  double kv_bytes_per_position_;  ///< In one layer, as is the next.
  double flops_per_position_;
  int num_sliding_layers_;
  int num_full_layers_;
  int window_;
};

}  // namespace troupe::bench
