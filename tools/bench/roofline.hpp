// The most tokens a second that a machine's two ceilings allow a workload, by arithmetic.
#pragma once

#include <string>
#include <vector>

#include "cpu/runtime/ceilings.hpp"
#include "tools/bench/workload.hpp"

namespace troupe {
struct ModelConfig;
}

namespace troupe::bench {

struct CeilingOptions {
  std::string model;  ///< A folder or a hub name. Only its config is used.
  int threads = 0;
  double weight_bits = 16;  ///< With the scales.
  int kv_bits = 16;
  bool float_products = false;  ///< The weights are multiplied in float32, whatever their size.

  Ceilings measure() const { return measure_ceilings(threads, float_products ? 32 : weight_bits); }
};

/// The least that a model must read and compute.
class Roofline {
 public:
  Roofline(const ModelConfig& config, double weight_bits, int kv_bits);
  /// Throws SetupError.
  static Roofline load(const CeilingOptions& options);

  /// The lengths must be fixed, and the requests there from the start.
  double tokens_per_second(const Workload& workload, const Ceilings& ceilings) const;

 private:
  /// One layer's attention.
  struct Attending {
    int window = 0;
    double bytes_per_position = 0;
    double flops_per_position = 0;
  };

  double seconds_for_wave(const Workload& workload, int requests, const Ceilings& ceilings) const;
  /// A cost of the positions that a query sees among the last `count`, summed over the layers.
  double cost_of_seen(double count, double Attending::* cost) const;

  double layer_weights_ = 0;  ///< Of all layers, and of a mixture only the experts of one row.
  double head_weights_;
  double weight_bytes_ = 0;
  double state_bytes_ = 0;  ///< Of one sequence.
  std::vector<Attending> attention_;
};

}  // namespace troupe::bench
