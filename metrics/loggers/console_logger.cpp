#include "metrics/loggers/console_logger.hpp"

#include <fmt/core.h>

namespace troupe {
namespace {

std::string percentage(std::int64_t part, std::int64_t whole) {
  if (whole == 0) return "n/a";
  return fmt::format("{:.1f}%", 100.0 * static_cast<double>(part) / static_cast<double>(whole));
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
      "{} waiting, {} preempted; {} preemption(s); KV use {}; prefix hit rate {}",
      rate(period_->prompt_tokens), rate(period_->output_tokens), rate(period_->recomputed_tokens),
      gauges_.running, gauges_.waiting, gauges_.preempted, period_->preemptions,
      percentage(gauges_.kv.used, gauges_.kv.total()),
      percentage(period_->prefix_hit_tokens, period_->prefix_query_tokens));
}

}  // namespace troupe
