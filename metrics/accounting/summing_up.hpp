// Starts a request's record, and works out its figures from those of its choices.
#pragma once

#include <algorithm>
#include <optional>

#include "core/accepted_request.hpp"
#include "metrics/accounting/delay_log.hpp"
#include "metrics/record.hpp"

namespace troupe {

/// Replies show microseconds. Cutting the moments, not the intervals, keeps their sums exact.
inline TimePoint whole_microseconds(TimePoint time) {
  return std::chrono::floor<std::chrono::microseconds>(time);
}

/// Two actors stamp a choice's events, and the scheduler may preempt it a moment before the
/// detokenizer has seen its last token. A timeline never runs backwards.
inline TimePoint not_before_the_rest(const Timeline& timeline, TimePoint time) {
  std::optional<TimePoint> latest =
      std::max({timeline.queued, timeline.scheduled, timeline.last_token});
  if (!timeline.stalls.empty()) latest = std::max(*latest, timeline.stalls.back().end);
  return std::max(whole_microseconds(time), latest.value_or(timeline.arrival));
}

/// All that the request itself says.
RequestRecord first_record(const AcceptedRequest& request, TimePoint arrival);

/// A grammar's end is found in the step after the last token. It stands for an end token, and
/// takes that moment, so that the phases add up to what the client waited.
void generate_until_finished(Timeline& timeline, FinishReason reason);

/// `last_index` is of the choice that finished last, and `culprits` are those that delayed it.
void sum_up(RequestRecord& record, int last_index, const Culprits& culprits);

}  // namespace troupe
