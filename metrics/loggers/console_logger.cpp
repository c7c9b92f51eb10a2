#include "metrics/loggers/console_logger.hpp"

#include <algorithm>
#include <functional>
#include <vector>

#include <fmt/core.h>

#include "metrics/objectives.hpp"
#include "metrics/tenant_label.hpp"

namespace troupe {
namespace {

std::string percentage(std::int64_t part, std::int64_t whole) {
  if (whole == 0) return "n/a";
  return fmt::format("{:.1f}%", 100.0 * static_cast<double>(part) / static_cast<double>(whole));
}

struct NamedPart {
  std::string_view name;
  std::int64_t size = 0;
};

/// Such as "; time: 80.0% own, 20.0% engine", for the three largest. Empty if all are zero.
std::string largest_parts(std::string_view title, std::vector<NamedPart> parts,
                          std::int64_t whole) {
  std::ranges::stable_sort(parts, std::greater{}, &NamedPart::size);
  parts.resize(std::min<std::size_t>(parts.size(), 3));
  std::string text;
  for (const NamedPart& part : parts) {
    if (part.size == 0) break;
    text += text.empty() ? fmt::format("; {}: ", title) : ", ";
    text += fmt::format("{} {}", percentage(part.size, whole), part.name);
  }
  return text;
}

}  // namespace

ConsoleLogger::ConsoleLogger(std::function<TimePoint()> clock,
                             std::function<void(const std::string&)> print)
    : clock_(std::move(clock)), print_(std::move(print)) {}

void ConsoleLogger::on_step(const StepStats& stats) {
  replicas_[stats.engine] = stats.gauges;
  gauges_ = {};
  for (const auto& [engine, gauges] : replicas_) gauges_ += gauges;
  last_change_ = stats.time;
  if (!period_ && gauges_.requests_in_flight == 0) return;
  if (!period_) period_ = {.start = stats.time};
  const StepWork work = stats.work.value_or(StepWork{});
  period_->prompt_tokens += work.prefill_tokens;
  period_->recomputed_tokens += work.recomputed_tokens;
  period_->output_tokens += stats.output_tokens;
  period_->preemptions += stats.num_preemptions;
  period_->prefix_query_tokens += stats.prefix_query_tokens;
  period_->prefix_hit_tokens += stats.prefix_hit_tokens;
  period_->work += stats.settled_work;
  for (const TenantUse& use : stats.tenants)
    period_->device_time[use.tenant] += use.bill.device_time;
}

void ConsoleLogger::on_request(const RequestRecord& record) {
  if (!period_) return;
  for (const ChoiceRecord& choice : record.choices) period_->time += choice.breakdown;
}

void ConsoleLogger::on_rejection(RejectReason reason) {
  if (period_ && is_for_load(reason)) ++period_->refusals;
}

void ConsoleLogger::flush() {
  if (!period_) return;
  const TimePoint now = clock_();
  if (gauges_.requests_in_flight == 0 && now - last_change_ >= rest_after) {
    print_("idle: " + summary(last_change_));
    period_.reset();
  } else if (now - period_->start >= line_interval) {
    print_("busy: " + summary(now));
    period_ = {.start = now};
  }
}

std::string ConsoleLogger::summary(TimePoint end) const {
  const double seconds = to_seconds(end - period_->start);
  const auto rate = [&](std::int64_t count) {
    return seconds > 0 ? static_cast<double>(count) / seconds : 0;
  };
  return fmt::format(
      "tokens/s {:.1f} prompt, {:.1f} generated, {:.1f} recomputed; choices {} running, "
      "{} waiting, {} preempted; {} preemption(s); KV use {}; prefix hit rate {}{}",
      rate(period_->prompt_tokens), rate(period_->output_tokens), rate(period_->recomputed_tokens),
      gauges_.running, gauges_.waiting, gauges_.preempted, period_->preemptions,
      percentage(gauges_.kv.used, gauges_.kv.total()),
      percentage(period_->prefix_hit_tokens, period_->prefix_query_tokens), accounts(end));
}

std::string ConsoleLogger::accounts(TimePoint end) const {
  std::string text;
  if (gauges_.waiting_since)
    text += fmt::format("; oldest wait {:.1f} s", to_seconds(end - *gauges_.waiting_since));
  if (period_->refusals > 0) text += fmt::format("; {} request(s) refused", period_->refusals);

  std::vector<NamedPart> waste;
  for (const Fate fate : WorkTokens::keys()) {
    if (fate != Fate::delivered) waste.push_back({name_of(fate), period_->work[fate]});
  }
  text += largest_parts("wasted work", waste, period_->work.total());

  std::vector<NamedPart> causes;
  for (const TimeCause cause : Breakdown::keys())
    causes.push_back({name_of(cause), period_->time[cause].count()});
  text += largest_parts("time", causes, period_->time.total().count());

  std::vector<NamedPart> tenants;
  Duration busy{};
  for (const auto& [tenant, time] : period_->device_time) {
    tenants.push_back({tenant_label(tenant), time.count()});
    busy += time;
  }
  return tenants.size() > 1 ? text + largest_parts("device", tenants, busy.count()) : text;
}

}  // namespace troupe
