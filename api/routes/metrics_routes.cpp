// The routes that show the engine's numbers. None waits for a step.
#include <algorithm>

#include <boost/json/value.hpp>

#include "actors/server_port.hpp"
#include "api/routes/negotiation.hpp"
#include "api/routes/query.hpp"
#include "api/routes/routes.hpp"
#include "core/support/json.hpp"
#include "metrics/exposition.hpp"
#include "metrics/history/chrome_trace.hpp"
#include "metrics/history/history_json.hpp"
#include "metrics/loggers/gzip.hpp"
#include "metrics/record_json.hpp"
#include "metrics/snapshot_json.hpp"

namespace troupe::route {
namespace {

namespace json = boost::json;

constexpr double longest_window_seconds = History::span.count();

MaySee walls_of(const Call& call) {
  return [caller = call.tenant](std::string_view owner) { return caller.may_see(owner); };
}

Calendar calendar_at(TimePoint now) {
  return {now, unix_time(std::chrono::system_clock::now())};
}

Duration duration_of(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

TextFormat format_wanted(const HttpRequest& request) {
  const std::string accepted = request.list_header("accept");
  const double open = quality_of(accepted, "application/openmetrics-text").value_or(0);
  const bool is_preferred = open > 0 && open >= quality_of(accepted, "text/plain").value_or(0);
  return is_preferred ? TextFormat::open_metrics : TextFormat::classic;
}

void send_metrics(Exchange& exchange, const MetricsSnapshot& snapshot, TextFormat format) {
  std::string body = metrics_text(snapshot, format);
  if (quality_of(exchange.request().list_header("accept-encoding"), "gzip").value_or(0) > 0) {
    body = gzip(body, GzipEffort::least);  // Routers scrape every 50 ms, and accept it unasked.
    exchange.add_header("Content-Encoding", "gzip");
  }
  exchange.add_header("Vary", "Accept, Accept-Encoding");
  exchange.send(200, std::string(content_type_of(format)), std::move(body));
}

/// The route is open, so only a caller with a key gets the exemplars that are behind a wall.
void metrics(const Call& call) {
  const TextFormat format = format_wanted(call.exchange->request());
  const MaySee exemplars = format == TextFormat::open_metrics ? walls_of(call) : nullptr;
  ServerPort(call.engine())
      .read_stats([exchange = call.exchange, format, exemplars](StatsHub& hub, TimePoint now) {
        exchange->responder().post(Lane::server,
                                   [exchange, format, snapshot = hub.snapshot(now, exemplars)] {
                                     send_metrics(*exchange, snapshot, format);
                                   });
      });
}

MetricsSnapshot without_others_bills(MetricsSnapshot snapshot, const MaySee& may_see) {
  const auto is_hidden = [&](const auto& label) {
    return label.first == "tenant" && !may_see(label.second);
  };
  for (MetricFamily& family : snapshot.families) {
    std::erase_if(family.series, [&](const Series& series) {
      return std::ranges::any_of(series.labels, is_hidden);
    });
  }
  return snapshot;
}

void metrics_json(const Call& call) {
  ServerPort(call.engine())
      .read_stats([exchange = call.exchange, &info = call.engine().info(),
                   may_see = walls_of(call)](StatsHub& hub, TimePoint now) {
        exchange->send_json_later(0, [&info, time = calendar_at(now).unix_now,
                                      snapshot = without_others_bills(hub.snapshot(now), may_see)] {
          json::object body{{"time", time}, {"engine", engine_object(info)}};
          body["metrics"] = families_object(snapshot);
          return to_json_text(std::move(body));
        });
      });
}

/// About the bytes of the reply, or more where it takes long to add up the slots.
std::int64_t history_size(const HistoryWindow& window) {
  const std::int64_t slots_per_point = window.step / History::resolution;
  std::int64_t size = 0;
  for (const auto& slot : window.slots)
    size += 500 + (1500 + 150 * std::ssize(slot->tenants)) / slots_per_point;
  return size;
}

void history(const Call& call) {
  const Query query(call.exchange->request().query);
  const Duration length = duration_of(
      query.seconds("seconds", longest_window_seconds).value_or(longest_window_seconds));
  const Duration step = duration_of(query.seconds("step", longest_window_seconds).value_or(0));
  const std::optional<double> end = query.unix_time("end");
  HistoryView view{.may_see = walls_of(call), .has_points = query.flag("points").value_or(true)};
  ServerPort(call.engine())
      .read_stats([=, exchange = call.exchange](StatsHub& hub, TimePoint now) mutable {
        view.calendar = calendar_at(now);
        HistoryWindow window =
            hub.history().window(length, step, end ? view.calendar.time_of(*end) : now, now);
        const std::int64_t size = history_size(window);
        exchange->send_json_later(
            size, [view, window = std::move(window)] { return history_json(window, view); });
      });
}

TraceContent trace_content(const StatsHub& hub, const Tenant& caller, Duration length,
                           TimePoint now) {
  TraceContent content{calendar_at(now)};
  // Steps would give away the times and the lengths of other tenants' requests.
  if (caller.is_admin) content.steps = hub.recent_steps().since(now - length);
  InFlightQuery query{.limit = RecentRequests::max_requests};
  if (!caller.is_admin) query.tenant = caller.name;
  for (RequestInFlight& request : hub.in_flight(query, now))
    content.in_flight.push_back(std::make_shared<RequestRecord>(std::move(request.record)));
  for (KeptRecord& kept : hub.kept_records()) {
    if (caller.may_see(kept.record->tenant) && kept.record->timeline.finished >= now - length)
      content.finished.push_back(std::move(kept.record));
  }
  return content;
}

void timeline(const Call& call) {
  const Query query(call.exchange->request().query);
  const Duration length =
      duration_of(query.seconds("seconds", longest_window_seconds).value_or(10));
  ServerPort(call.engine())
      .read_stats([exchange = call.exchange, caller = call.tenant, length](const StatsHub& hub,
                                                                           TimePoint now) {
        TraceContent content = trace_content(hub, caller, length, now);
        const auto size = static_cast<std::int64_t>(trace_size(content));
        exchange->send_json_later(size,
                                  [content = std::move(content)] { return chrome_trace(content); });
      });
}

}  // namespace

Routes metrics_routes() {
  return {
      {"GET", "/metrics", Access::open, metrics},
      {"GET", "/metrics.json", Access::api_key, metrics_json},
      {"GET", "/history", Access::api_key, history},
      {"GET", "/timeline", Access::api_key, timeline},
  };
}

}  // namespace troupe::route
