#include "metrics/stats_hub.hpp"

#include <algorithm>
#include <iterator>

#include <boost/json/value.hpp>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/support/json.hpp"
#include "metrics/exemplar.hpp"
#include "metrics/feature_metrics.hpp"
#include "metrics/log_fields.hpp"
#include "metrics/process_stats.hpp"
#include "metrics/record_json.hpp"

namespace troupe {
namespace {

void log_outcome(const RequestRecord& record) {
  if (!spdlog::should_log(spdlog::level::info)) return;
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
    : options_(options),
      max_loras_(info.max_loras),
      registry_(info.model_name, info.max_model_len, info.data_parallel_size, options.registry),
      history_(info.objectives, now) {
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

void StatsHub::count_rejection(const RejectionRecord& record, TimePoint now) {
  prometheus_.front().on_rejected_request(record);
  history_.add_rejection(record, now);
  options_.loggers->post(std::make_shared<const RejectionRecord>(record));
}

void StatsHub::count_http_reply(const HttpReplyEvent& reply) {
  std::visit([this](const auto& event) { count_reply(registry_.writer(), event); }, reply);
}

void StatsHub::replace_fast_paths(const std::map<std::string, bool>& in_use) {
  registry_.writer().clear(Metric::fast_paths);
  set_fast_paths(registry_.writer(), in_use);
}

MetricsSnapshot StatsHub::snapshot(TimePoint now, const MaySee& exemplars) {
  for (PrometheusLogger& logger : prometheus_) logger.set_gauges(now);
  AdapterNames adapters;
  for (const Ledger& ledger : ledgers_) ledger.adapters().add_to(adapters);
  set_adapters_in_use(registry_.writer(), max_loras_, adapters);
  set_process_metrics(registry_.writer());
  options_.tool_parses->copy_to(registry_.writer());
  for (const auto& [logger, count] : options_.loggers->drop_counts())
    registry_.writer().set(Metric::logger_dropped, static_cast<double>(count), {logger});
  if (!exemplars) return registry_.snapshot(options_.legacy_metrics);
  return registry_.snapshot(options_.legacy_metrics, [&](const RequestName& request) {
    return exemplars(request.tenant) ? exemplar_labels(request, options_.trace_sampler) : Labels{};
  });
}

std::vector<KeptRecord> StatsHub::kept_records() const {
  std::vector<KeptRecord> records;
  for (auto& record : recent_.newest_first()) records.push_back({std::move(record)});
  std::ranges::move(history_.slowest_records(std::ssize(records)), std::back_inserter(records));
  return records;
}

std::vector<RequestInFlight> StatsHub::in_flight(const InFlightQuery& query, TimePoint now) const {
  std::vector<RequestInFlight> all;
  for (const Ledger& ledger : ledgers_)
    std::ranges::move(ledger.in_flight(query, now), std::back_inserter(all));
  std::ranges::stable_sort(all, {}, [](const auto& each) { return each.record.timeline.arrival; });
  all.resize(std::min(all.size(), query.limit));
  return all;
}

std::vector<FinishedRequest> StatsHub::publish(LedgerUpdate update) {
  const TimePoint now = update.stats.time;
  PrometheusLogger& prometheus = prometheus_.at(update.stats.engine);
  prometheus.on_step(update.stats);
  Gauges total;
  for (const Ledger& ledger : ledgers_) total += ledger.gauges();
  *options_.latest_gauges = std::make_shared<const Gauges>(total);
  history_.add_step(update.stats, total);
  steps_.add(update.stats);
  options_.loggers->post(std::make_shared<const StepStats>(std::move(update.stats)));
  for (const FinishedRequest& finished : update.finished) {
    prometheus.on_request(*finished.record);
    history_.add_request(finished.record, now);
    options_.loggers->post(finished.record);
    recent_.add(finished.record);
    log_outcome(*finished.record);
  }
  return std::move(update.finished);
}

}  // namespace troupe
