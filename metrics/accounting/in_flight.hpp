// A request that has not ended, as the ledger shows it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/record.hpp"

namespace troupe {

struct InFlightQuery {
  std::optional<std::string> tenant;
  std::optional<std::string> id;
  std::size_t limit = 100;
};

/// What a choice is doing, from the least advanced to the most.
enum class Activity : std::uint8_t {
  waiting_for_slot,
  waiting_for_kv,
  ready,  ///< It waits only for a step to end, or to have room.
  preempted,
  prefilling,
  decoding,
  finished,
};

constexpr std::string_view name_of(Activity activity) {
  constexpr std::array names{"waiting_for_slot", "waiting_for_kv", "ready",   "preempted",
                             "prefilling",       "decoding",       "finished"};
  return names[static_cast<std::size_t>(activity)];
}

struct RequestInFlight {
  /// As if it ended now. Its `outcome`, and an open choice's `finish_reason`, mean nothing.
  RequestRecord record;
  std::vector<Activity> activities;  ///< One for each choice.

  /// That of the most advanced choice that has not finished.
  Activity activity() const {
    Activity most = Activity::waiting_for_slot;
    for (const Activity each : activities) {
      if (each != Activity::finished && each > most) most = each;
    }
    return most;
  }
};

}  // namespace troupe
