#include "metrics/history/history.hpp"

#include <algorithm>
#include <functional>
#include <ranges>

#include "metrics/objectives.hpp"
#include "metrics/sample_runs.hpp"

namespace troupe {
namespace {

/// The start of the step that holds `time`.
TimePoint step_start(TimePoint time, TimePoint origin, Duration step) {
  return origin + std::max(time - origin, Duration::zero()) / step * step;
}

void count_step_tokens(const StepStats& stats, Period& period) {
  period.tokens[TokenKind::prompt] += stats.prompt_tokens;
  period.tokens[TokenKind::output] += stats.output_tokens;
  period.tokens[TokenKind::prefix_queries] += stats.prefix_query_tokens;
  period.tokens[TokenKind::prefix_hits] += stats.prefix_hit_tokens;
  period.work += stats.settled_work;
  if (!stats.work) return;
  period.tokens[TokenKind::prefill] += stats.work->prefill_tokens;
  period.tokens[TokenKind::decode] += stats.work->decode_tokens;
  period.tokens[TokenKind::recomputed] += stats.work->recomputed_tokens;
}

/// One that never ran waited for all of its life.
Duration time_in_queue(const Timeline& timeline) {
  return timeline.queue_time().value_or(timeline.finished -
                                        timeline.queued.value_or(timeline.finished));
}

}  // namespace

std::vector<Period> HistoryWindow::points() const {
  std::vector<Period> all;
  for (const auto& slot : slots) {
    if (all.empty() || slot->start == step_start(slot->start, origin, step)) {
      all.push_back(*slot);
    } else {
      all.back().extend(*slot);
    }
  }
  return all;
}

History::History(const ServiceObjectives& objectives, TimePoint start)
    : objectives_(objectives), origin_(start) {
  begin_slot(start);
}

void History::add_step(const StepStats& stats, const Gauges& total) {
  Period& period = advance(stats.time);
  gauges_ = total;
  period.peaks.raise_to(Peaks::of(gauges_, stats.time));
  count_step_tokens(stats, period);
  period.preemptions += stats.num_preemptions;
  for (const TenantUse& use : stats.tenants) {
    period.tenants[use.tenant] +=
        {.prompt_tokens = use.prompt_tokens, .output_tokens = use.output_tokens, .bill = use.bill};
  }
  if (stats.work) {
    period.busy_time += stats.work->duration;
    add_samples(Latency::step, {&stats.work->duration, 1}, nullptr);
  }

  const StepSamples& samples = stats.samples;
  add_samples(Latency::itl, samples.itl,
              samples.longest_gap_sender ? &*samples.longest_gap_sender : nullptr);
  const std::vector<Duration>& waits = samples.arrival_to_first_token;
  const std::size_t longest = std::ranges::max_element(waits) - waits.begin();
  const std::vector<RequestName>& senders = samples.first_token_senders;
  add_samples(Latency::ttft, waits, longest < senders.size() ? &senders[longest] : nullptr);
}

void History::add_request(const std::shared_ptr<const RequestRecord>& record, TimePoint now) {
  Period& period = advance(now);
  const Timeline& timeline = record->timeline;
  ++period.outcomes[record->outcome];
  ++period.tenants[record->tenant].requests;
  if (is_within(objectives_, *record)) ++period.within_objectives;
  if (is_miss(objectives_, *record)) ++period.missed_objectives;
  if (is_completed(record->outcome))
    period.tokens[TokenKind::delivered_output] += timeline.output_tokens;
  for (const ChoiceRecord& choice : record->choices) {
    for (const TimeCause cause : Breakdown::keys())
      period.seconds[cause] += to_seconds(choice.breakdown[cause]);
  }

  const RequestName name{.id = record->id, .tenant = record->tenant, .arrival = timeline.arrival};
  add_samples(Latency::e2e, std::array{timeline.e2e_time()}, &name);
  add_samples(Latency::queue, std::array{time_in_queue(timeline)}, &name);
  ++num_finished_;
  keep_if_slowest(record);
}

void History::add_rejection(const RejectionRecord& record, TimePoint now) {
  Period& period = advance(now);
  ++period.rejections[record.reason];
  ++period.tenants[record.tenant].rejected;
  if (is_miss(objectives_, record.reason)) ++period.missed_objectives;
}

HistoryWindow History::window(Duration length, Duration step, TimePoint end, TimePoint now) {
  advance(now);
  step = std::max({step, length / max_points, Duration(1)});
  step = (step + resolution - Duration(1)) / resolution * resolution;
  const TimePoint from = step_start(end - length, origin_, step);
  const TimePoint to = end < origin_ ? origin_ : step_start(end, origin_, step) + step;
  HistoryWindow window{origin_, step};
  for (const Slot& slot : slots_) {
    if (slot.period->start < from || slot.period->start >= to) continue;
    const bool is_last = &slot == &slots_.back();
    window.slots.push_back(is_last ? std::make_shared<Period>(*slot.period) : slot.period);
  }
  return window;
}

std::vector<KeptRecord> History::slowest_records(std::int64_t num_skipped) const {
  std::vector<const NumberedRecord*> found;
  for (const Slot& slot : slots_) {
    for (const NumberedRecord& each : slot.slowest) {
      if (each.number > 0 && each.number <= num_finished_ - num_skipped) found.push_back(&each);
    }
  }
  std::ranges::sort(found, std::greater{}, &NumberedRecord::number);
  std::vector<KeptRecord> records;
  for (const NumberedRecord* each : found) {
    if (records.empty() || records.back().record != each->kept.record)
      records.push_back(each->kept);
  }
  return records;
}

Period& History::advance(TimePoint now) {
  while (true) {
    Period& period = *slots_.back().period;
    const TimePoint slot_end = period.start + resolution;
    period.end = std::clamp(now, period.end, slot_end);
    period.peaks.raise_to(Peaks::of(gauges_, period.end));
    if (now < slot_end) return period;
    // After a long rest there is no need for the slots that would be dropped at once.
    begin_slot(std::max(slot_end, step_start(now - span, origin_, resolution)));
  }
}

void History::begin_slot(TimePoint start) {
  if (!slots_.empty() && slots_.back().period->end < start) slots_.clear();
  slots_.push_back({std::make_shared<Period>(Period{.start = start, .end = start})});
  if (std::ssize(slots_) > span / resolution + 1) slots_.pop_front();
}

void History::add_samples(Latency latency, std::span<const Duration> samples,
                          const RequestName* longest) {
  if (samples.empty()) return;
  const auto index = static_cast<std::size_t>(latency);
  Slot& slot = slots_.back();
  LatencySamples& all = slot.period->latencies[index];
  const Duration max_before = all.sketch.count() > 0 ? all.sketch.max() : Duration::min();
  for_each_run(samples,
               [&](Duration sample, std::int64_t count) { all.sketch.add(sample, count); });
  if (longest == nullptr || all.sketch.max() <= max_before) return;
  all.slowest = {longest->id, longest->tenant, longest->arrival};
  slot.slowest[index] = {};
}

void History::keep_if_slowest(const std::shared_ptr<const RequestRecord>& record) {
  const TimePoint arrival = record->timeline.arrival;
  NumberedRecord numbered{num_finished_};
  for (auto& slot : std::views::reverse(slots_)) {
    for (std::size_t i = 0; i < slot.slowest.size(); ++i) {
      const std::optional<SlowestRequest>& slowest = slot.period->latencies[i].slowest;
      if (!slowest || slowest->arrival != arrival || slowest->id != record->id) continue;
      if (!numbered.kept.record) numbered.kept = abridge(record);
      slot.slowest[i] = numbered;
    }
    if (slot.period->start <= arrival) return;
  }
}

}  // namespace troupe
