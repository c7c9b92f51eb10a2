// The routes that show the engine's numbers. None waits for a step.
#include <algorithm>
#include <charconv>

#include <boost/json/value.hpp>
#include <fmt/core.h>

#include "actors/server_port.hpp"
#include "api/http/url.hpp"
#include "api/openai/reply_size.hpp"
#include "api/routes/routes.hpp"
#include "core/support/json.hpp"
#include "metrics/record_json.hpp"
#include "metrics/snapshot_json.hpp"

namespace troupe::route {
namespace {

namespace json = boost::json;

std::int64_t size_of(const RecordList& records) {
  std::int64_t count = 0;
  for (const auto& record : records) count += values_per_choice * (1 + std::ssize(record->choices));
  return count * bytes_per_value;
}

std::size_t parse_limit(std::string_view query) {
  const std::optional<std::string> text = query_value(query, "limit");
  if (!text) return RecentRequests::max_requests;
  std::size_t limit = 0;
  const char* last = text->data() + text->size();
  const auto [end, error] = std::from_chars(text->data(), last, limit);
  if (error == std::errc{} && end == last) return limit;
  throw RequestError("limit", "limit must be a whole number of at least 0, got " + quote(*text));
}

/// The records as one caller may see them.
class RecordView {
 public:
  explicit RecordView(const Call& call)
      : tenant_(call.tenant),
        shows_cached_tokens_(call.tenant.is_admin || call.options.prompt_tokens_details) {}

  RecordList visible(RecordList records) const {
    std::erase_if(records, [&](const auto& record) { return !tenant_.may_see(record->tenant); });
    return records;
  }

  json::object object_of(const RequestRecord& record) const {
    json::object out = record_object(record);
    if (!shows_cached_tokens_) hide_cached_tokens(out.at("metrics").as_object());
    return out;
  }

 private:
  Tenant tenant_;
  bool shows_cached_tokens_;
};

void metrics(const Call& call) {
  ServerPort(call.engine())
      .scrape([exchange = call.exchange, &exposition = call.exposition](MetricsSnapshot snapshot) {
        exchange->responder().post(
            Lane::server, [exchange, &exposition, snapshot = std::move(snapshot)]() mutable {
              exchange->send(200, "text/plain; version=0.0.4; charset=utf-8",
                             exposition.text_of(std::move(snapshot)));
            });
      });
}

void metrics_json(const Call& call) {
  ServerPort(call.engine())
      .scrape([exchange = call.exchange, &info = call.engine().info()](MetricsSnapshot snapshot) {
        const auto now = std::chrono::system_clock::now();
        exchange->send_json_later(0, [&info, now, snapshot = std::move(snapshot)] {
          json::object body{{"time", unix_time(now)}, {"engine", engine_object(info)}};
          body["metrics"] = families_object(snapshot);
          return to_json_text(std::move(body));
        });
      });
}

void requests(const Call& call) {
  const std::size_t limit = parse_limit(call.exchange->request().query);
  ServerPort(call.engine())
      .list_requests([exchange = call.exchange, view = RecordView(call), limit](RecordList all) {
        RecordList records = view.visible(std::move(all));
        records.resize(std::min(records.size(), limit));
        exchange->send_json_later(size_of(records), [view, records] {
          json::object body{{"object", "list"}};
          json::array& data = body["data"].emplace_array();
          for (const auto& record : records) data.push_back(view.object_of(*record));
          return to_json_text(std::move(body));
        });
      });
}

void request(const Call& call) {
  ServerPort(call.engine())
      .list_requests([exchange = call.exchange, view = RecordView(call),
                      id = std::string(call.parameter)](RecordList all) {
        const RecordList records = view.visible(std::move(all));
        const auto found = std::ranges::find(records, id, &RequestRecord::id);
        if (found != records.end())
          return exchange->send_json_later(size_of({*found}), [view, record = *found] {
            return to_json_text(view.object_of(*record));
          });
        exchange->send_error(404,
                             fmt::format("none of the last {} finished requests has the id {}",
                                         RecentRequests::max_requests, quote(id)),
                             "id");
      });
}

}  // namespace

Routes metrics_routes() {
  return {
      {"GET", "/metrics", Access::open, metrics},
      {"GET", "/metrics.json", Access::api_key, metrics_json},
      {"GET", "/requests", Access::api_key, requests},
      {"GET", "/requests/{id}", Access::api_key, request},
  };
}

}  // namespace troupe::route
