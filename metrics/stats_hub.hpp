// All that the metrics actor owns: the ledger, the registry and the stat loggers.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "metrics/ledger.hpp"
#include "metrics/loggers/logger_set.hpp"
#include "metrics/prometheus_logger.hpp"
#include "metrics/recent_requests.hpp"
#include "metrics/registry.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe {

/// One HTTP reply. Nothing here comes from the request's own text.
struct HttpReplyCount {
  std::string method;
  int status = 0;
  std::string handler;  ///< The route's pattern.
};

/// A copy of the latest gauges, summed over the replicas, for a reply's header, which cannot wait
/// for a message.
using LatestGauges = std::atomic<std::shared_ptr<const Gauges>>;

struct StatsOptions {
  bool legacy_metrics = true;
  std::shared_ptr<LatestGauges> latest_gauges =
      std::make_shared<LatestGauges>(std::make_shared<const Gauges>());
  std::shared_ptr<LoggerSet> loggers = std::make_shared<LoggerSet>();  ///< All but Prometheus.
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

  void count_rejection(const RejectionRecord& record);
  void count_http_reply(const HttpReplyCount& reply);
  MetricsSnapshot snapshot(TimePoint now);
  RecordList recent_requests() const { return recent_.newest_first(); }

 private:
  std::vector<FinishedRequest> publish(LedgerUpdate update);

  StatsOptions options_;
  Registry registry_;
  std::vector<Ledger> ledgers_;               ///< One for each replica.
  std::vector<PrometheusLogger> prometheus_;  ///< Likewise.
  RecentRequests recent_;
};

}  // namespace troupe
