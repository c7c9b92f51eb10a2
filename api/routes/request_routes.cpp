// The routes that show requests, in flight and finished. A tenant gets only its own.
#include <algorithm>
#include <cmath>
#include <ranges>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "actors/server_port.hpp"
#include "api/dialect/reply_size.hpp"
#include "api/routes/query.hpp"
#include "api/routes/routes.hpp"
#include "core/support/json.hpp"
#include "metrics/history/record_filter.hpp"
#include "metrics/record_json.hpp"

namespace troupe::route {
namespace {

namespace json = boost::json;

/// What a filter took.
struct FoundRequests {
  std::vector<RequestInFlight> in_flight;
  std::vector<KeptRecord> finished;
};

/// The records as one caller may see them.
class RecordView {
 public:
  RecordView(const Call& call, const Query& query)
      : viewer_{call.tenant.is_admin ? std::nullopt : std::optional(call.tenant.name)},
        shows_cached_tokens_(call.tenant.is_admin || call.options.prompt_tokens_details),
        shows_choices_(query.flag("choices").value_or(true)) {}

  FoundRequests find(const StatsHub& hub, RecordFilter filter, TimePoint now) const {
    if (viewer_.tenant && filter.tenant && filter.tenant != viewer_.tenant) return {};
    if (viewer_.tenant) filter.tenant = viewer_.tenant;
    FoundRequests found;
    if (filter.wants_finished) found.finished = filter.select(hub.kept_records());
    if (filter.wants_in_flight && filter.outcomes.empty()) {
      const std::size_t limit = std::min(filter.limit, RecentRequests::max_requests);
      found.in_flight = hub.in_flight({filter.tenant, filter.id, limit}, now);
      std::erase_if(found.in_flight, [&](const auto& each) { return !filter.takes(each.record); });
    }
    return found;
  }

  std::int64_t size_of(const FoundRequests& found) const {
    std::int64_t count = 0;
    const auto add = [&](const RequestRecord& record) {
      count += 2 * values_per_choice * (1 + (shows_choices_ ? std::ssize(record.choices) : 0));
    };
    for (const RequestInFlight& each : found.in_flight) add(each.record);
    for (const KeptRecord& each : found.finished) add(*each.record);
    return count * bytes_per_value;
  }

  json::object object_of(const RequestInFlight& request) const {
    return shown(in_flight_object(request, viewer_));
  }

  json::object object_of(const KeptRecord& kept) const {
    json::object out = shown(record_object(*kept.record, viewer_));
    out["state"] = "finished";
    if (kept.omitted_choices > 0) out["omitted_choices"] = kept.omitted_choices;
    return out;
  }

 private:
  json::object shown(json::object record) const {
    json::object& metrics = record.at("metrics").as_object();
    if (!shows_cached_tokens_) hide_cached_tokens(metrics);
    if (!shows_choices_) {
      metrics.erase("choices");
      record.erase("timelines");
    }
    return record;
  }

  Viewer viewer_;
  bool shows_cached_tokens_;
  bool shows_choices_;
};

std::set<FinishReason> read_outcomes(const Query& query) {
  std::set<FinishReason> outcomes;
  const std::string list = query.text("outcome").value_or("");
  for (const auto part : std::views::split(list, ',')) {
    const std::string word(part.begin(), part.end());
    outcomes.insert(static_cast<FinishReason>(
        index_among("outcome", word, {"stop", "length", "abort", "error"})));
  }
  return outcomes;
}

RecordFilter read_filter(const Call& call, const Query& query) {
  RecordFilter filter{.tenant = query.text("tenant"),
                      .outcomes = read_outcomes(query),
                      .since = query.unix_time("since"),
                      .until = query.unix_time("until"),
                      .limit = query.count("limit").value_or(RecentRequests::max_requests)};
  // Only a server without keys has callers without a name.
  if (filter.tenant == default_tenant_label && call.tenant.name.empty()) filter.tenant = "";
  if (const auto order = query.choice("sort", {"newest", "slowest", "slowest_ttft", "slowest_itl"}))
    filter.order = static_cast<RecordOrder>(*order);
  if (const auto state = query.choice("state", {"in_flight", "finished"})) {
    filter.wants_in_flight = *state == 0;
    filter.wants_finished = *state == 1;
  }
  return filter;
}

/// Of the requests that share an id, keeps the one whose arrival is nearest to `time`. Without a
/// time it is the last to arrive of those in flight, or else the last to finish.
FoundRequests pick_one(FoundRequests found, std::optional<double> time) {
  const auto distance = [&](const RequestRecord& record) {
    return time ? std::abs(unix_time(record.arrival_time) - *time) : 0;
  };
  std::ranges::reverse(found.in_flight);
  const auto open = std::ranges::min_element(
      found.in_flight, {}, [&](const auto& each) { return distance(each.record); });
  const auto done = std::ranges::min_element(
      found.finished, {}, [&](const auto& each) { return distance(*each.record); });
  const bool has_done = done != found.finished.end();
  if (open != found.in_flight.end() &&
      (!has_done || distance(open->record) <= distance(*done->record)))
    return {.in_flight = {std::move(*open)}};
  return has_done ? FoundRequests{.finished = {*done}} : FoundRequests{};
}

std::string list_text(const FoundRequests& found, const RecordView& view) {
  JsonObjectWriter writer;
  writer.add_members({{"object", "list"}});
  writer.add_array("data", found.finished.size(),
                   [&](std::size_t i) { return view.object_of(found.finished[i]); });
  writer.add_array("in_flight", found.in_flight.size(),
                   [&](std::size_t i) { return view.object_of(found.in_flight[i]); });
  return std::move(writer).finish();
}

void requests(const Call& call) {
  const Query query(call.exchange->request().query);
  const RecordFilter filter = read_filter(call, query);
  const RecordView view(call, query);
  ServerPort(call.engine())
      .read_stats([exchange = call.exchange, view, filter](const StatsHub& hub, TimePoint now) {
        FoundRequests found = view.find(hub, filter, now);
        const std::int64_t size = view.size_of(found);
        exchange->send_json_later(
            size, [view, found = std::move(found)] { return list_text(found, view); });
      });
}

void request(const Call& call) {
  const Query query(call.exchange->request().query);
  const RecordFilter filter{.id = std::string(call.parameter), .limit = SIZE_MAX};
  const RecordView view(call, query);
  ServerPort(call.engine())
      .read_stats([exchange = call.exchange, view, filter, time = query.unix_time("at")](
                      const StatsHub& hub, TimePoint now) {
        FoundRequests found = pick_one(view.find(hub, filter, now), time);
        if (found.in_flight.empty() && found.finished.empty()) {
          return exchange->send_error(
              404,
              fmt::format("no request with the id {} is in flight, among the last {} to finish, or "
                          "among the slowest of the last hour",
                          quote(*filter.id), RecentRequests::max_requests),
              "id");
        }
        const std::int64_t size = view.size_of(found);
        exchange->send_json_later(size, [view, found = std::move(found)] {
          return to_json_text(found.finished.empty() ? view.object_of(found.in_flight[0])
                                                     : view.object_of(found.finished[0]));
        });
      });
}

}  // namespace

Routes request_routes() {
  return {
      {"GET", "/requests", Access::api_key, requests},
      {"GET", "/requests/{id}", Access::api_key, request},
  };
}

}  // namespace troupe::route
