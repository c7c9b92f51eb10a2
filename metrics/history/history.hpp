// The last hour, in slots of two seconds, with the record of each slot's slowest requests.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "metrics/history/kept_record.hpp"
#include "metrics/history/period.hpp"

namespace troupe {

/// The slots of a stretch of time. They never change, so any thread may add them up.
struct HistoryWindow {
  TimePoint origin;  ///< When the history began. Points begin at whole steps from it.
  Duration step{};
  std::vector<std::shared_ptr<const Period>> slots;  ///< In order, with no gaps.

  /// One for each step.
  std::vector<Period> points() const;
};

class History {
 public:
  static constexpr std::chrono::seconds resolution{2};
  static constexpr std::chrono::seconds span{3600};
  static constexpr int max_points = 360;

  History(const ServiceObjectives& objectives, TimePoint start);

  /// `total` is the state of all replicas after the step.
  void add_step(const StepStats& stats, const Gauges& total);
  void add_request(const std::shared_ptr<const RequestRecord>& record, TimePoint now);
  void add_rejection(const RejectionRecord& record, TimePoint now);

  /// The whole steps that cover `length` up to `end`. `step` is raised to a multiple of the
  /// resolution that divides `length` into at most `max_points`.
  HistoryWindow window(Duration length, Duration step, TimePoint end, TimePoint now);
  /// Of each slot's slowest requests, newest first, but for the `num_skipped` that finished last.
  std::vector<KeptRecord> slowest_records(std::int64_t num_skipped) const;

 private:
  struct NumberedRecord {
    std::int64_t number = 0;  ///< In the order of finishing, from 1. Zero until it has finished.
    KeptRecord kept;
  };

  struct Slot {
    std::shared_ptr<Period> period;  ///< Only the last one changes.
    std::array<NumberedRecord, latency_names.size()> slowest;
  };

  /// Makes the slots up to that of `now`, and returns its period.
  Period& advance(TimePoint now);
  void begin_slot(TimePoint start);
  void add_samples(Latency latency, std::span<const Duration> samples, const RequestName* longest);
  void keep_if_slowest(const std::shared_ptr<const RequestRecord>& record);

  ServiceObjectives objectives_;
  TimePoint origin_;
  Gauges gauges_;
  std::deque<Slot> slots_;
  std::int64_t num_finished_ = 0;
};

}  // namespace troupe
