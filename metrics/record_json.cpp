#include "metrics/record_json.hpp"

#include <boost/json/value.hpp>

#include "core/support/utf8.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

json::value text_or_null(std::string_view text) {
  return text.empty() ? json::value() : json::value(to_valid_utf8(text));
}

void add_figures(json::object& out, const Timeline& timeline) {
  const auto rate = timeline.tokens_per_second();
  out["queue_time_ms"] = milliseconds(timeline.queue_time());
  out["time_to_first_token_ms"] = milliseconds(timeline.prefill_time());
  out["generation_time_ms"] = milliseconds(timeline.generation_time());
  out["mean_itl_ms"] = milliseconds(timeline.mean_itl());
  out["tokens_per_second"] = rate ? json::value(*rate) : json::value();
  out["intake_time_ms"] = milliseconds(timeline.intake_time());
  out["arrival_to_first_token_ms"] = milliseconds(timeline.arrival_to_first_token());
  out["e2e_time_ms"] = milliseconds(timeline.e2e_time());
  out["max_itl_ms"] = milliseconds(timeline.max_itl);
  out["output_tokens"] = timeline.output_tokens;
  out["num_preemptions"] = timeline.num_preemptions;
  out["recomputed_tokens"] = timeline.recomputed_tokens;
  out["preempted_time_ms"] = milliseconds(timeline.preempted_time());
}

json::object moments_object(const ChoiceRecord& choice) {
  const Timeline& timeline = choice.timeline;
  const auto since_arrival = [&](std::optional<TimePoint> moment) {
    return moment ? milliseconds(*moment - timeline.arrival) : json::value();
  };
  json::object out{{"index", choice.index},
                   {"queued_ms", since_arrival(timeline.queued)},
                   {"scheduled_ms", since_arrival(timeline.scheduled)},
                   {"first_token_ms", since_arrival(timeline.first_token)},
                   {"last_token_ms", since_arrival(timeline.last_token)},
                   {"finished_ms", since_arrival(timeline.finished)}};
  json::array& stalls = out["preemptions"].emplace_array();
  for (const TimeSpan& stall : timeline.stalls) {
    stalls.push_back(
        {{"start_ms", since_arrival(stall.start)}, {"end_ms", since_arrival(stall.end)}});
  }
  return out;
}

}  // namespace

json::value milliseconds(std::optional<Duration> duration) {
  if (!duration) return nullptr;
  return static_cast<double>(std::chrono::round<std::chrono::microseconds>(*duration).count()) /
         1e3;
}

double unix_time(std::chrono::system_clock::time_point time) {
  return static_cast<double>(
             std::chrono::floor<std::chrono::microseconds>(time.time_since_epoch()).count()) /
         1e6;
}

json::object metrics_object(const RequestRecord& record) {
  json::object out;
  add_figures(out, record.timeline);
  out["prompt_tokens"] = record.prompt_tokens;
  out["cached_tokens"] = record.cached_tokens;
  out["shared_prompt_tokens"] = record.shared_prompt_tokens;
  out["straggler_time_ms"] = milliseconds(record.straggler_time);
  json::array& choices = out["choices"].emplace_array();
  for (const ChoiceRecord& choice : record.choices) {
    json::object& entry = choices.emplace_back(nullptr).emplace_object();
    entry["index"] = choice.index;
    entry["finish_reason"] = name_of(choice.finish_reason);
    add_figures(entry, choice.timeline);
  }
  return out;
}

json::object record_object(const RequestRecord& record) {
  json::object out{{"id", to_valid_utf8(record.id)},
                   {"arrival_time", unix_time(record.arrival_time)},
                   {"engine", record.engine},
                   {"n", record.n},
                   {"outcome", name_of(record.outcome)},
                   {"error", text_or_null(record.error)},
                   {"tenant", text_or_null(record.tenant)}};
  out["metrics"] = metrics_object(record);
  json::array& timelines = out["timelines"].emplace_array();
  for (const ChoiceRecord& choice : record.choices) timelines.push_back(moments_object(choice));
  return out;
}

void hide_cached_tokens(json::object& metrics) {
  metrics.at("cached_tokens") = nullptr;
}

json::object rejection_object(const RejectionRecord& record) {
  return {{"reason", name_of(record.reason)},
          {"id", text_or_null(record.id)},
          {"route", text_or_null(record.route)},
          {"status", record.status == 0 ? json::value() : json::value(record.status)},
          {"field", text_or_null(record.field)},
          {"tenant", text_or_null(record.tenant)}};
}

}  // namespace troupe
