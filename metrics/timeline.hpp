// The moments in a choice's life, and the figures that follow from them. docs/metrics.md defines
// each.
#pragma once

#include <optional>
#include <vector>

#include "core/time.hpp"

namespace troupe {

struct TimeSpan {
  TimePoint start;
  TimePoint end;
};

/// A choice's history, or the merged history of a request's choices. A moment that never came is
/// unset, and so is every interval that needs it. All moments are whole microseconds.
struct Timeline {
  TimePoint arrival;
  std::optional<TimePoint> queued;
  std::optional<TimePoint> scheduled;  ///< For the first time.
  std::optional<TimePoint> first_token;
  std::optional<TimePoint> last_token;  ///< Or the end of a grammar's text, if one followed it.
  TimePoint finished;
  std::vector<TimeSpan> stalls;  ///< Times spent preempted, in order and without overlap.

  int output_tokens = 0;
  int num_preemptions = 0;
  int recomputed_tokens = 0;
  int num_gaps = 0;  ///< Between consecutive tokens of one choice.
  Duration gap_total{};
  std::optional<Duration> max_itl;

  std::optional<Duration> intake_time() const { return between(arrival, queued); }
  std::optional<Duration> queue_time() const { return between(queued, scheduled); }
  std::optional<Duration> prefill_time() const { return between(scheduled, first_token); }
  std::optional<Duration> generation_time() const { return between(first_token, last_token); }
  std::optional<Duration> inference_time() const { return between(scheduled, last_token); }
  std::optional<Duration> arrival_to_first_token() const { return between(arrival, first_token); }
  Duration e2e_time() const { return finished - arrival; }
  Duration preempted_time() const;
  std::optional<Duration> mean_itl() const;
  std::optional<double> tokens_per_second() const;

 private:
  static std::optional<Duration> between(std::optional<TimePoint> from,
                                         std::optional<TimePoint> to) {
    return from && to ? std::optional(*to - *from) : std::nullopt;
  }
};

}  // namespace troupe
