// The steps that ran last, for the timeline.
#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include "metrics/stat_logger.hpp"

namespace troupe {

struct StepMark {
  TimePoint start;
  Duration duration{};
  int engine = 0;
  int prefill_tokens = 0;
  int decode_tokens = 0;
  int recomputed_tokens = 0;
  int running = 0;  ///< This and the rest are the state after it.
  int waiting = 0;
  int kv_blocks_used = 0;
};

class RecentSteps {
 public:
  static constexpr std::size_t max_steps = 10'000;

  void add(const StepStats& stats) {
    if (!stats.work) return;
    const StepWork& work = *stats.work;
    steps_.push_back({work.start, work.duration, stats.engine, work.prefill_tokens,
                      work.decode_tokens, work.recomputed_tokens, stats.gauges.running,
                      stats.gauges.waiting, stats.gauges.kv.used});
    if (steps_.size() > max_steps) steps_.pop_front();
  }

  /// Those that ended at `time` or later, oldest first.
  std::vector<StepMark> since(TimePoint time) const {
    std::vector<StepMark> found;
    for (const StepMark& step : steps_) {
      if (step.start + step.duration >= time) found.push_back(step);
    }
    return found;
  }

 private:
  std::deque<StepMark> steps_;
};

}  // namespace troupe
