// Which records a caller of /requests wants, and in what order.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "metrics/history/kept_record.hpp"

namespace troupe {

enum class RecordOrder : std::uint8_t { newest, slowest, slowest_ttft, slowest_itl };

struct RecordFilter {
  std::optional<std::string> tenant;
  std::optional<std::string> id;
  std::set<FinishReason> outcomes;  ///< Empty takes all.
  /// Unix times, between which some of the request's life must lie.
  std::optional<double> since;
  std::optional<double> until;
  RecordOrder order = RecordOrder::newest;
  std::size_t limit = 0;
  bool wants_in_flight = true;
  bool wants_finished = true;

  bool takes(const RequestRecord& record) const;
  /// `records` come newest first.
  std::vector<KeptRecord> select(std::vector<KeptRecord> records) const;
};

}  // namespace troupe
