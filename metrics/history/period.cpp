#include "metrics/history/period.hpp"

#include <algorithm>

namespace troupe {

LatencySamples& LatencySamples::operator+=(const LatencySamples& other) {
  if (sketch.count() == 0 || other.sketch.max() > sketch.max()) slowest = other.slowest;
  sketch += other.sketch;
  return *this;
}

Peaks Peaks::of(const Gauges& gauges, TimePoint now) {
  const KvUsage& kv = gauges.kv;
  return {.requests_in_flight = gauges.requests_in_flight,
          .running = gauges.running,
          .waiting = gauges.waiting,
          .preempted = gauges.preempted,
          .waiting_for_slot =
              gauges.waiting - gauges.preempted - gauges.waiting_for_kv - gauges.waiting_for_intake,
          .waiting_for_kv = gauges.waiting_for_kv,
          .waiting_for_intake = gauges.waiting_for_intake,
          .kv_usage = kv.fraction(),
          .kv_cached = kv.cached == 0 ? 0 : static_cast<double>(kv.cached) / kv.total(),
          .oldest_wait = now - gauges.waiting_since.value_or(now)};
}

void Peaks::raise_to(const Peaks& other) {
  requests_in_flight = std::max(requests_in_flight, other.requests_in_flight);
  running = std::max(running, other.running);
  waiting = std::max(waiting, other.waiting);
  preempted = std::max(preempted, other.preempted);
  waiting_for_slot = std::max(waiting_for_slot, other.waiting_for_slot);
  waiting_for_kv = std::max(waiting_for_kv, other.waiting_for_kv);
  waiting_for_intake = std::max(waiting_for_intake, other.waiting_for_intake);
  kv_usage = std::max(kv_usage, other.kv_usage);
  kv_cached = std::max(kv_cached, other.kv_cached);
  oldest_wait = std::max(oldest_wait, other.oldest_wait);
}

TenantTotals& TenantTotals::operator+=(const TenantTotals& other) {
  requests += other.requests;
  rejected += other.rejected;
  prompt_tokens += other.prompt_tokens;
  output_tokens += other.output_tokens;
  bill += other.bill;
  return *this;
}

void Period::extend(const Period& next) {
  end = next.end;
  tokens += next.tokens;
  work += next.work;
  seconds += next.seconds;
  outcomes += next.outcomes;
  rejections += next.rejections;
  within_objectives += next.within_objectives;
  missed_objectives += next.missed_objectives;
  preemptions += next.preemptions;
  busy_time += next.busy_time;
  peaks.raise_to(next.peaks);
  for (const auto& [name, totals] : next.tenants) tenants[name] += totals;
  for (std::size_t i = 0; i < latencies.size(); ++i) latencies[i] += next.latencies[i];
}

}  // namespace troupe
