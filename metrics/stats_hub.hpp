// All that the metrics actor owns: the ledgers, the registry, the history and the stat loggers.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "metrics/history/history.hpp"
#include "metrics/history/recent_steps.hpp"
#include "metrics/ledger.hpp"
#include "metrics/loggers/logger_set.hpp"
#include "metrics/prometheus_logger.hpp"
#include "metrics/recent_requests.hpp"
#include "metrics/registry.hpp"
#include "metrics/server_counts.hpp"
#include "metrics/stat_logger.hpp"
#include "metrics/tenant_label.hpp"

namespace troupe {

/// A copy of the latest gauges, summed over the replicas, for a reply's header, which cannot wait
/// for a message.
using LatestGauges = std::atomic<std::shared_ptr<const Gauges>>;

struct StatsOptions {
  bool legacy_metrics = true;
  std::shared_ptr<LatestGauges> latest_gauges =
      std::make_shared<LatestGauges>(std::make_shared<const Gauges>());
  std::shared_ptr<LoggerSet> loggers = std::make_shared<LoggerSet>();  ///< All but Prometheus.
  std::shared_ptr<ToolParseCounts> tool_parses = std::make_shared<ToolParseCounts>();
  RegistryOptions registry;
  std::optional<TraceSampler> trace_sampler;  ///< Set if spans are exported.
};

class StatsHub {
 public:
  StatsHub(const EngineInfo& info, const StatsOptions& options, TimePoint now);
  StatsHub(const StatsHub&) = delete;
  StatsHub& operator=(const StatsHub&) = delete;

  /// It has no replica yet, so the first one counts it until `open` or `end_intake`.
  void begin_intake(RequestId id, int num_choices, TimePoint now);
  void end_intake(RequestId id, TimePoint now);
  void open(int replica, const AcceptedRequest& request, TimePoint now);
  void lose_reply(RequestId id, const std::string& cause);
  /// These two return the requests that finished, which by then are counted.
  std::vector<FinishedRequest> apply(int replica, const StepReport& report, TimePoint now);
  std::vector<FinishedRequest> fail_all(const std::string& cause, TimePoint now);

  void count_rejection(const RejectionRecord& record, TimePoint now);
  void count_http_reply(const HttpReplyEvent& reply);
  /// Weights that are loaded again get new devices, which check their fast paths again.
  void replace_fast_paths(const std::map<std::string, bool>& in_use);

  /// It has the exemplars of the tenants that `exemplars` admits, and none if that is unset.
  MetricsSnapshot snapshot(TimePoint now, const MaySee& exemplars = {});
  RecordList recent_requests() const { return recent_.newest_first(); }
  /// The recent requests, then the earlier ones that the history keeps. Newest first.
  std::vector<KeptRecord> kept_records() const;
  /// Of all replicas, oldest first.
  std::vector<RequestInFlight> in_flight(const InFlightQuery& query, TimePoint now) const;
  History& history() { return history_; }
  const RecentSteps& recent_steps() const { return steps_; }

 private:
  std::vector<FinishedRequest> publish(LedgerUpdate update);

  StatsOptions options_;
  int max_loras_;
  Registry registry_;
  std::vector<Ledger> ledgers_;               ///< One for each replica.
  std::vector<PrometheusLogger> prometheus_;  ///< Likewise.
  RecentRequests recent_;
  RecentSteps steps_;
  History history_;
};

using StatsReader = std::function<void(StatsHub& hub, TimePoint now)>;

}  // namespace troupe
