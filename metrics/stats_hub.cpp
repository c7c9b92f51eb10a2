#include "metrics/stats_hub.hpp"

#include <algorithm>
#include <iterator>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "core/support/json.hpp"
#include "metrics/log_fields.hpp"
#include "metrics/process_stats.hpp"
#include "metrics/record_json.hpp"

namespace troupe {
namespace {

void log_outcome(const RequestRecord& record) {
  const Timeline& timeline = record.timeline;
  boost::json::object fields{{"id", record.id},
                             {"outcome", name_of(record.outcome)},
                             {"num_choices", record.choices.size()},
                             {"prompt_tokens", record.prompt_tokens},
                             {"output_tokens", timeline.output_tokens},
                             {"num_preemptions", timeline.num_preemptions},
                             {"e2e_time_ms", milliseconds(timeline.e2e_time())}};
  if (!record.tenant.empty()) fields["tenant"] = record.tenant;
  if (!record.error.empty()) fields["error"] = record.error;
  const std::string message = fmt::format(
      "request {} {}: {} choice(s), {} prompt and {} output tokens, {} preemption(s), {:.3f} s{}",
      quote(record.id), name_of(record.outcome), record.choices.size(), record.prompt_tokens,
      timeline.output_tokens, timeline.num_preemptions, to_seconds(timeline.e2e_time()),
      record.error.empty() ? "" : "; " + record.error);
  log_with_fields(spdlog::level::info, message, fields);
}

}  // namespace

StatsHub::StatsHub(const EngineInfo& info, const StatsOptions& options, TimePoint now)
    : options_(options), registry_(info.model_name, info.max_model_len, info.data_parallel_size) {
  for (int replica = 0; replica < info.data_parallel_size; ++replica) {
    ledgers_.emplace_back(replica, info);
    prometheus_.emplace_back(registry_.writer(replica), now).on_start(info);
  }
  options_.loggers->start(info);
}

void StatsHub::begin_intake(RequestId id, int num_choices, TimePoint now) {
  ledgers_.front().begin_intake(id, num_choices, now);
  publish(ledgers_.front().restate(now));
}

void StatsHub::end_intake(RequestId id, TimePoint now) {
  if (ledgers_.front().end_intake(id)) publish(ledgers_.front().restate(now));
}

void StatsHub::open(int replica, const AcceptedRequest& request, TimePoint now) {
  // Both ledgers change before either is published, so that the total never misses the request.
  ledgers_.front().end_intake(request.id);
  publish(ledgers_.at(replica).open(request, now, std::chrono::system_clock::now()));
  if (replica != 0) publish(ledgers_.front().restate(now));
}

void StatsHub::lose_reply(RequestId id, const std::string& cause) {
  for (Ledger& ledger : ledgers_) ledger.lose_reply(id, cause);
}

std::vector<FinishedRequest> StatsHub::apply(int replica, const StepReport& report, TimePoint now) {
  return publish(ledgers_.at(replica).apply(report, now));
}

std::vector<FinishedRequest> StatsHub::fail_all(const std::string& cause, TimePoint now) {
  std::vector<FinishedRequest> finished;
  for (Ledger& ledger : ledgers_)
    std::ranges::move(publish(ledger.fail_all(cause, now)), std::back_inserter(finished));
  return finished;
}

void StatsHub::count_rejection(const RejectionRecord& record) {
  prometheus_.front().on_rejection(record.reason);
  options_.loggers->post(std::make_shared<const RejectionRecord>(record));
}

void StatsHub::count_http_reply(const HttpReplyCount& reply) {
  registry_.writer().add(Metric::http_requests, 1,
                         {reply.method, std::to_string(reply.status / 100) + "xx", reply.handler});
}

MetricsSnapshot StatsHub::snapshot(TimePoint now) {
  for (PrometheusLogger& logger : prometheus_) logger.set_rates(now);
  set_process_metrics(registry_.writer());
  for (const auto& [logger, count] : options_.loggers->drop_counts())
    registry_.writer().set(Metric::logger_dropped, static_cast<double>(count), {logger});
  return registry_.snapshot(options_.legacy_metrics);
}

std::vector<FinishedRequest> StatsHub::publish(LedgerUpdate update) {
  PrometheusLogger& prometheus = prometheus_.at(update.stats.engine);
  prometheus.on_step(update.stats);
  Gauges total;
  for (const Ledger& ledger : ledgers_) total += ledger.gauges();
  *options_.latest_gauges = std::make_shared<const Gauges>(total);
  options_.loggers->post(std::make_shared<const StepStats>(std::move(update.stats)));
  for (const FinishedRequest& finished : update.finished) {
    prometheus.on_request(*finished.record);
    options_.loggers->post(finished.record);
    recent_.add(finished.record);
    log_outcome(*finished.record);
  }
  return std::move(update.finished);
}

}  // namespace troupe
