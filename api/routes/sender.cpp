#include "api/routes/sender.hpp"

#include <algorithm>
#include <charconv>

namespace troupe {
namespace {

/// Nothing unless it is a number above 0. Envoy's 0 means no limit, and so does a year.
std::optional<Duration> parse_time_out(std::string_view text, double seconds_per_unit) {
  double count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  const std::chrono::duration<double> time(count * seconds_per_unit);
  if (error != std::errc{} || end != text.end() || !(count > 0 && time < std::chrono::years(1)))
    return std::nullopt;
  return std::chrono::round<Duration>(time);
}

/// As in vLLM, a header that is no whole number is ignored.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace

Patience patience_of(const HttpRequest& head, bool is_streamed) {
  // The SDKs' limit is on each read, and a reply that is not streamed comes in one.
  const auto read = parse_time_out(head.header("x-stainless-read-timeout"), 1);
  const auto whole = parse_time_out(head.header("x-envoy-expected-rq-timeout-ms"), 1e-3);
  if (is_streamed || !read) return {.first_output = read, .whole_reply = whole};
  return {.whole_reply = std::min(*read, whole.value_or(*read))};
}

void describe_sender(const Call& call, bool is_streamed, Request& request) {
  const HttpRequest& head = call.exchange->request();
  request.tenant = call.tenant.name;
  request.tenant_weight = call.tenant.weight;
  request.cache_group = call.tenant.cache_group;
  request.is_streamed = is_streamed;
  request.patience = patience_of(head, is_streamed);
  request.arrival = head.arrival;
  request.replica = parse_integer<int>(head.header("x-data-parallel-rank"));
  request.priority =
      parse_integer<std::int64_t>(head.header("x-vllm-priority")).value_or(request.priority);
  request.traceparent = head.header("traceparent");
  request.tracestate = head.list_header("tracestate");
}

}  // namespace troupe
