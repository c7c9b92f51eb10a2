// Splits each choice's time by cause, and finds the requests that delayed it.
//
// There is a clock for running choices and one for waiting ones, each with a hand for every cause.
// A choice reads a clock as a stage begins and as it ends, so a step costs nothing for those who
// only wait. A request with rows in the step sees it differently, and keeps the difference.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "metrics/accounting/delay_log.hpp"
#include "metrics/accounting/planned_step.hpp"
#include "metrics/accounting/request_account.hpp"

namespace troupe {

/// What holds back the choices that wait.
enum class Shortage : std::uint8_t {
  slots,
  kv,
  none,  ///< They are ready, and wait only for a step to have room for them.
};

/// A replica between two reports.
struct Situation {
  const PlannedStep* step = nullptr;  ///< The one that is being computed, priced.
  Shortage shortage = Shortage::none;
  bool has_waiting = false;
  std::span<RequestAccount* const> holders;  ///< The requests that have blocks.
};

class TimeBooks {
 public:
  /// Does nothing if `time` has passed already.
  void advance(TimePoint time, const Situation& situation);
  /// A busy scheduler may report other news before it hears that a step has ended. The time since
  /// `end` then went to that step, though `next` was running. This mends it for the latter's rows.
  void rebook(const PlannedStep& ended, TimePoint end, const PlannedStep& next) const;

  /// Call these two just before and just after a choice's stage changes.
  void end_stage(const RequestAccount& request, ChoiceAccount& choice) const;
  void begin_stage(const RequestAccount& request, ChoiceAccount& choice);

  /// Of a finished choice.
  static Breakdown breakdown(const ChoiceAccount& choice, const Timeline& timeline);
  /// Of an open one, whose timeline is cut off at the present.
  Breakdown breakdown_so_far(const RequestAccount& request, const ChoiceAccount& choice,
                             const Timeline& timeline, const Situation& situation) const;
  /// Adds those who have delayed a choice in its present stage.
  void add_culprits(const RequestAccount& request, const ChoiceAccount& choice,
                    Culprits& culprits) const;

 private:
  void run_step(const PlannedStep& step, double seconds, bool are_waiting_ready);
  void blame_holders(const Situation& situation, double seconds);
  CauseSeconds reading(const RequestAccount& request, ChoiceStage stage) const;

  TimePoint time_;
  CauseSeconds running_;
  CauseSeconds waiting_;
  DelayLog running_delays_;
  DelayLog waiting_delays_;
};

}  // namespace troupe
