// The totals of a past run, gathered from its log in bounded memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "metrics/history/sketch.hpp"
#include "tools/report/entry.hpp"

namespace troupe::report {

struct TenantTotals {
  std::int64_t requests = 0;
  std::int64_t rejected = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t output_tokens = 0;
  Bill bill;  ///< From the steps.
  /// From the requests, for a log that has no steps. It lacks the steps that ran past their ends.
  Bill recorded_bill;
};

struct Run {
  explicit Run(std::size_t num_slowest) : max_slowest(num_slowest) {}

  void add(const Entry& entry);

  std::int64_t num_entries = 0;
  double first_time = std::numeric_limits<double>::infinity();
  double last_time = 0;
  std::map<std::string, std::int64_t> starts;  ///< By model.

  std::int64_t num_steps = 0;  ///< Lines of that type, whether or not they had work.
  std::int64_t computed_tokens = 0;
  std::int64_t discarded_tokens = 0;
  Sketch first_token_times;
  Sketch gaps;
  Sketch step_times;
  bool steps_have_bills = false;

  std::int64_t num_requests = 0;
  std::int64_t num_accounted = 0;  ///< Those whose records have accounts.
  std::map<FinishReason, std::int64_t> outcomes;
  std::map<std::string, std::int64_t> rejections;  ///< By reason.
  std::int64_t output_tokens = 0;
  std::int64_t unfinished_output_tokens = 0;  ///< Of requests that were aborted or failed.
  std::int64_t recomputed_tokens = 0;
  Sketch recorded_first_token_times;  ///< From the requests, for a log that has no steps.
  Sketch queue_times;
  Sketch e2e_times;
  WorkTokens work;
  Split<TimeCause, double, Breakdown::keys().size()> seconds_by_cause;
  std::map<std::string, TenantTotals> tenants;

  std::size_t max_slowest;
  std::vector<RequestEntry> slowest;  ///< The slowest first.
};

}  // namespace troupe::report
