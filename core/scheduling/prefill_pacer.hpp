// Learns from measured steps how many prompt tokens a step can take without stalling streams.
#pragma once

#include "core/report.hpp"
#include "core/scheduler_config.hpp"
#include "core/time.hpp"

namespace troupe {

class PrefillPacer {
 public:
  explicit PrefillPacer(const Pacing& pacing) : pacing_(pacing) {}

  /// Takes in a step that has landed.
  void note(const StepWork& step);
  /// The most prompt tokens, new or recomputed, for a step in which so many choices decode.
  int max_tokens(int num_decoding) const;

 private:
  bool knows_decode_time() const;
  double allowed_seconds() const;

  Pacing pacing_;
  /// Of the steps with no prompt tokens. It stands for what a step costs however little it holds.
  Duration fastest_decode_ = Duration::max();
  int num_decode_steps_ = 0;  ///< Counted only until the time is known.
  double tokens_per_second_ = 0;
  double last_tokens_per_second_ = 0;  ///< Of the latest step with prompt tokens.
};

}  // namespace troupe
