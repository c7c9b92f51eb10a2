#include "metrics/accounting/time_books.hpp"

#include <algorithm>

namespace troupe {
namespace {

bool is_queued(ChoiceStage stage) {
  return stage == ChoiceStage::queued || stage == ChoiceStage::yielded;
}

TimeCause cause_of(Shortage shortage) {
  return shortage == Shortage::kv ? TimeCause::waiting_for_kv : TimeCause::waiting_for_slot;
}

void add_split(CauseSeconds& clock, const StepSplit& split, double seconds) {
  clock[TimeCause::own] += split.own * seconds;
  clock[TimeCause::others_prefill] += split.others_prefill * seconds;
  clock[TimeCause::others_decode] += split.others_decode * seconds;
}

StepSplit split_of(const PlannedStep& step, const RequestAccount& request) {
  const auto members = step.members();
  const auto own = std::ranges::find(members, &request, &PlannedStep::Member::request);
  return own == members.end() ? step.split_for_others() : step.split_for(*own);
}

/// The timeline gives two causes and the clocks five, and the rest is the engine's.
Breakdown round_off(const CauseSeconds& seconds, const Timeline& timeline) {
  Breakdown parts;
  parts[TimeCause::intake] = timeline.intake_time().value_or(timeline.e2e_time());
  parts[TimeCause::preempted] = timeline.preempted_time();
  Duration left = timeline.e2e_time() - parts.total();
  // Rounding the running sum loses no microsecond. Two actors' stamps may still overlap by a few.
  std::chrono::duration<double> sum{};
  Duration given{};
  for (const TimeCause cause : {TimeCause::own, TimeCause::others_prefill, TimeCause::others_decode,
                                TimeCause::waiting_for_kv, TimeCause::waiting_for_slot}) {
    sum += std::chrono::duration<double>(std::max(0.0, seconds[cause]));
    parts[cause] = std::min(std::chrono::round<std::chrono::microseconds>(sum) - given, left);
    given += parts[cause];
    left -= parts[cause];
  }
  parts[TimeCause::engine] = left;
  return parts;
}

}  // namespace

void TimeBooks::advance(TimePoint time, const Situation& situation) {
  if (time <= time_) return;
  const double seconds = to_seconds(time - time_);
  const bool is_short = situation.shortage != Shortage::none;
  if (situation.step != nullptr)
    run_step(*situation.step, seconds, situation.has_waiting && !is_short);
  if (situation.has_waiting && is_short) {
    waiting_[cause_of(situation.shortage)] += seconds;
    blame_holders(situation, seconds);
  }
  running_delays_.commit(time_, time);
  waiting_delays_.commit(time_, time);
  time_ = time;
}

void TimeBooks::rebook(const PlannedStep& ended, TimePoint end, const PlannedStep& next) const {
  if (end >= time_) return;
  for (const PlannedStep::Member& member : next.members()) {
    const StepSplit booked = split_of(ended, *member.request);
    const StepSplit actual = next.split_for(member);
    for (ChoiceAccount& choice : member.request->choices) {
      if (choice.stage != ChoiceStage::running) continue;
      const double seconds = to_seconds(time_ - std::max(end, choice.stage_began));
      add_split(choice.seconds, booked, -seconds);
      add_split(choice.seconds, actual, seconds);
    }
  }
}

void TimeBooks::run_step(const PlannedStep& step, double seconds, bool are_waiting_ready) {
  const StepSplit shared = step.split_for_others();
  add_split(running_, shared, seconds);
  if (are_waiting_ready) add_split(waiting_, shared, seconds);
  const double fixed_each = step.fixed() / static_cast<double>(step.members().size());
  for (const PlannedStep::Member& member : step.members()) {
    RequestAccount& request = *member.request;
    StepSplit difference = step.split_for(member);
    difference.others_prefill -= shared.others_prefill;
    difference.others_decode -= shared.others_decode;
    add_split(request.running_offset, difference, seconds);
    running_delays_.offer(request.name, true, member.prefill * seconds);
    running_delays_.offer(request.name, false, member.decode * seconds);
    if (!are_waiting_ready) continue;
    add_split(request.waiting_offset, difference, seconds);
    waiting_delays_.offer(request.name, member.prefill > 0,
                          (fixed_each + member.prefill + member.decode) * seconds);
  }
}

/// Each in proportion to what it holds of what is short.
void TimeBooks::blame_holders(const Situation& situation, double seconds) {
  const auto held_by = [&](const RequestAccount* request) {
    return situation.shortage == Shortage::kv ? static_cast<double>(request->kv_share)
                                              : request->num_running;
  };
  double total = 0;
  for (const RequestAccount* request : situation.holders) total += held_by(request);
  if (total == 0) return;
  for (const RequestAccount* request : situation.holders)
    waiting_delays_.offer(request->name, false, held_by(request) * (seconds / total));
}

CauseSeconds TimeBooks::reading(const RequestAccount& request, ChoiceStage stage) const {
  CauseSeconds sum;
  if (stage == ChoiceStage::running) (sum = running_) += request.running_offset;
  if (is_queued(stage)) (sum = waiting_) += request.waiting_offset;
  return sum;
}

void TimeBooks::end_stage(const RequestAccount& request, ChoiceAccount& choice) const {
  choice.seconds += reading(request, choice.stage);
}

void TimeBooks::begin_stage(const RequestAccount& request, ChoiceAccount& choice) {
  if (choice.stage == ChoiceStage::finished) return;
  const CauseSeconds start = reading(request, choice.stage);
  for (const TimeCause cause : CauseSeconds::keys()) choice.seconds[cause] -= start[cause];
  choice.stage_began = time_;
  (choice.stage == ChoiceStage::running ? running_delays_ : waiting_delays_).mark();
}

Breakdown TimeBooks::breakdown(const ChoiceAccount& choice, const Timeline& timeline) {
  return round_off(choice.seconds, timeline);
}

Breakdown TimeBooks::breakdown_so_far(const RequestAccount& request, const ChoiceAccount& choice,
                                      const Timeline& timeline, const Situation& situation) const {
  CauseSeconds seconds = choice.seconds;
  seconds += reading(request, choice.stage);
  const double unreported = std::max(0.0, to_seconds(timeline.finished - time_));
  const PlannedStep* step = situation.step;
  if (is_queued(choice.stage) && situation.shortage != Shortage::none) {
    seconds[cause_of(situation.shortage)] += unreported;
  } else if (step != nullptr && (is_queued(choice.stage) || choice.stage == ChoiceStage::running)) {
    add_split(seconds, split_of(*step, request), unreported);
  }
  return round_off(seconds, timeline);
}

void TimeBooks::add_culprits(const RequestAccount& request, const ChoiceAccount& choice,
                             Culprits& culprits) const {
  if (choice.stage == ChoiceStage::accepted) return;
  const DelayLog& log = choice.stage == ChoiceStage::running ? running_delays_ : waiting_delays_;
  log.add_since(choice.stage_began, *request.name, culprits);
}

}  // namespace troupe
