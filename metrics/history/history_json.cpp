#include "metrics/history/history_json.hpp"

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
#include "metrics/objectives.hpp"
#include "metrics/record_json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

template <class Parts>
json::object parts_object(const Parts& parts) {
  json::object out;
  for (const auto key : Parts::keys()) out[name_of(key)] = parts[key];
  return out;
}

json::object token_counts_object(const Period& period) {
  json::object out = parts_object(period.tokens);
  out["computed"] = period.tokens[TokenKind::prefill] + period.tokens[TokenKind::decode] +
                    period.tokens[TokenKind::recomputed];
  return out;
}

json::object request_counts_object(const Period& period) {
  std::int64_t refused = 0;
  for (const RejectReason reason : decltype(period.rejections)::keys()) {
    if (is_for_load(reason)) refused += period.rejections[reason];
  }
  json::object out = parts_object(period.outcomes);
  out["rejected"] = period.rejections.total();
  out["refused"] = refused;
  out["within_slo"] = period.within_objectives;
  out["missed_slo"] = period.missed_objectives;
  return out;
}

json::object peaks_object(const Peaks& peaks) {
  return {{"requests_in_flight", peaks.requests_in_flight},
          {"running", peaks.running},
          {"waiting", peaks.waiting},
          {"preempted", peaks.preempted},
          {"waiting_for_slot", peaks.waiting_for_slot},
          {"waiting_for_kv", peaks.waiting_for_kv},
          {"waiting_for_intake", peaks.waiting_for_intake},
          {"kv_usage", peaks.kv_usage},
          {"kv_cached", peaks.kv_cached},
          {"oldest_waiting_seconds", to_seconds(peaks.oldest_wait)}};
}

json::object tenants_object(const Period& period, const HistoryView& view) {
  json::object out;
  for (const auto& [name, totals] : period.tenants) {
    if (!view.may_see(name)) continue;
    out[to_valid_utf8(tenant_label(name))] =
        json::object{{"requests", totals.requests},
                     {"rejected", totals.rejected},
                     {"prompt_tokens", totals.prompt_tokens},
                     {"output_tokens", totals.output_tokens},
                     {"device_seconds", to_seconds(totals.bill.device_time)},
                     {"kv_block_seconds", totals.bill.kv_block_seconds}};
  }
  return out;
}

json::value slowest_value(const std::optional<SlowestRequest>& slowest, const HistoryView& view) {
  if (!slowest || !view.may_see(slowest->tenant)) return nullptr;
  json::object out{{"id", to_valid_utf8(slowest->id)},
                   {"tenant", nullptr},
                   {"time", view.calendar.unix_time_of(slowest->arrival)}};
  if (!slowest->tenant.empty()) out["tenant"] = to_valid_utf8(slowest->tenant);
  return out;
}

json::value latency_value(const LatencySamples& samples, const HistoryView& view) {
  const Sketch& sketch = samples.sketch;
  if (sketch.count() == 0) return nullptr;
  json::object out{{"count", sketch.count()},
                   {"mean_ms", milliseconds(sketch.mean())},
                   {"p50_ms", milliseconds(sketch.quantile(0.5))},
                   {"p90_ms", milliseconds(sketch.quantile(0.9))},
                   {"p95_ms", milliseconds(sketch.quantile(0.95))},
                   {"p99_ms", milliseconds(sketch.quantile(0.99))},
                   {"max_ms", milliseconds(sketch.max())}};
  out["slowest"] = slowest_value(samples.slowest, view);
  return out;
}

json::object period_object(const Period& period, const HistoryView& view) {
  json::object out{{"start", view.calendar.unix_time_of(period.start)},
                   {"seconds", to_seconds(period.end - period.start)},
                   {"preemptions", period.preemptions},
                   {"busy_seconds", to_seconds(period.busy_time)}};
  out["tokens"] = token_counts_object(period);
  out["work_tokens"] = parts_object(period.work);
  out["time_seconds"] = parts_object(period.seconds);
  out["requests"] = request_counts_object(period);
  out["rejected_by_reason"] = parts_object(period.rejections);
  out["gauges"] = peaks_object(period.peaks);
  out["tenants"] = tenants_object(period, view);
  json::object& latency = out["latency"].emplace_object();
  for (std::size_t i = 0; i < latency_names.size(); ++i)
    latency[latency_names[i]] = latency_value(period.latencies[i], view);
  return out;
}

}  // namespace

std::string history_json(const HistoryWindow& window, const HistoryView& view) {
  const std::vector<Period> points = window.points();
  const TimePoint start = points.empty() ? view.calendar.now : points.front().start;
  Period total{.start = start, .end = start};
  for (const Period& point : points) total.extend(point);

  json::object head{{"time", view.calendar.unix_now},
                    {"start_time", view.calendar.unix_time_of(window.origin)},
                    {"step_seconds", window.step / std::chrono::seconds(1)}};
  head["total"] = period_object(total, view);
  JsonObjectWriter writer;
  writer.add_members(head);
  writer.add_array("points", view.has_points ? points.size() : 0,
                   [&](std::size_t i) { return period_object(points[i], view); });
  return std::move(writer).finish();
}

}  // namespace troupe
