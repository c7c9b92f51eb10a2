// Puts a choice's tokens on its timeline, and their waits among a step's samples.
#pragma once

#include "metrics/stat_logger.hpp"

namespace troupe {

/// Counts the tokens of one report.
class TokenTimes {
 public:
  explicit TokenTimes(StepSamples& samples) : samples_(samples) {}

  /// The next `num_tokens` of a choice come from one step. They share the wait for it equally, so
  /// that no gap is a false zero.
  void begin_run(int num_tokens) { num_left_in_run_ = num_tokens; }
  void add(Timeline& timeline, TimePoint time, const RequestName& sender);
  /// Comes last, while the senders still exist.
  void name_longest_gap();

 private:
  StepSamples& samples_;
  int num_left_in_run_ = 0;
  Duration unshared_{};  ///< Of the run's wait.
  Duration longest_gap_{};
  const RequestName* longest_gap_sender_ = nullptr;
};

}  // namespace troupe
