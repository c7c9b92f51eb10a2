// Which requests meet the service's objectives, and which count as misses.
#pragma once

#include <algorithm>
#include <optional>

#include "metrics/stat_logger.hpp"

namespace troupe {

inline bool is_within(const ServiceObjectives& objectives, const RequestRecord& record) {
  const auto meets = [](std::optional<Duration> time, std::optional<Duration> objective) {
    return !time || !objective || *time <= *objective;
  };
  return std::ranges::all_of(record.choices, [&](const ChoiceRecord& choice) {
    return is_completed(choice.finish_reason) &&
           meets(choice.timeline.arrival_to_first_token(), objectives.time_to_first_token) &&
           meets(choice.timeline.mean_itl(), objectives.time_per_output_token);
  });
}

/// Rather than for a mistake of its sender's.
constexpr bool is_for_load(RejectReason reason) {
  return reason == RejectReason::queue_full || reason == RejectReason::overloaded ||
         reason == RejectReason::unavailable;
}

inline bool is_any_set(const ServiceObjectives& objectives) {
  return objectives.time_to_first_token || objectives.time_per_output_token;
}

/// Without objectives nothing was promised, and an abort may only be a user who pressed Stop.
inline bool is_miss(const ServiceObjectives& objectives, const RequestRecord& record) {
  return is_any_set(objectives) ? !is_within(objectives, record)
                                : record.outcome == FinishReason::error;
}

/// A sender's mistake is no miss, or anybody could lower the attainment, even without a key.
inline bool is_miss(const ServiceObjectives& objectives, RejectReason reason) {
  return is_any_set(objectives) && is_for_load(reason);
}

}  // namespace troupe
