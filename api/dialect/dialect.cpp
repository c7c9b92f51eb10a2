#include "api/dialect/dialect.hpp"

#include <utility>

#include <boost/json/value.hpp>

#include "metrics/record_json.hpp"

namespace troupe {

void ReplyStyle::add_metrics(boost::json::object& reply, const RequestRecord& record) const {
  if (!include_metrics) return;
  boost::json::object metrics = metrics_object(record);
  if (!include_cached_tokens) hide_cached_tokens(metrics);
  reply["metrics"] = std::move(metrics);
}

std::string failure_message(const RequestRecord& record) {
  if (record.outcome == FinishReason::abort) return "the request was aborted by an admin";
  return "the request could not be finished: " + record.error;
}

RequestError reworded(const RequestError& error, std::string field, const std::string& message) {
  RequestError other(std::move(field), message, error.reason());
  other.limit = error.limit;
  other.retry_after = error.retry_after;
  return other;
}

RequestError renamed(const RequestError& error, std::string_view from, std::string_view to) {
  if (error.field() != from) return error;
  std::string message = error.what();
  if (const std::size_t place = message.find(std::string(from) + ' '); place != message.npos)
    message.replace(place, from.size(), to);
  return reworded(error, std::string(to), message);
}

void add_event(std::string& events, std::string_view name, std::string_view data) {
  events.append("event: ").append(name).append("\ndata: ").append(data).append("\n\n");
}

}  // namespace troupe
