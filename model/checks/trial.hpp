// The contract for a part of the start-up check, and the parts. Each has a file of its own.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "model/checks/probe.hpp"
#include "model/config.hpp"

namespace troupe::checks {

struct Check {
  std::string_view op;
  /// What a value may err by, in roundings to the device's type of the largest in its row.
  double roundings = 0;
  std::function<Rows()> run;
  bool reads_cache = false;
};

/// Loads what it needs when it is made.
class Trial {
 public:
  explicit Trial(Probe& probe) : probe_(probe), device_(probe.device) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  virtual ~Trial() = default;

  /// They must run in order, since the later ones find the cache filled.
  virtual std::vector<Check> checks() = 0;
  /// Enqueues its forward ops on the uploaded batch, for a graph, and returns what they write. The
  /// batch has sequence 0 at position `replayed_position`, and the checks have run.
  virtual std::vector<Buffer> forward() = 0;

  static constexpr int replayed_position = Probe::history + 20;

 protected:
  Probe& probe_;
  Device& device_;
};

using Trials = std::vector<std::unique_ptr<Trial>>;

/// Adds a trial for each different use that the model makes of some ops.
using AddTrials = void(const ModelConfig& config, Probe& probe, Trials& trials);

AddTrials add_sampling_trials;
AddTrials add_row_trials;
AddTrials add_attention_trials;
AddTrials add_expert_trials;
AddTrials add_state_trials;
AddTrials add_coded_trials;
AddTrials add_pooling_trials;
AddTrials add_adapter_trials;

}  // namespace troupe::checks
