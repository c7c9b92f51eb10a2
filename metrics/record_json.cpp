#include "metrics/record_json.hpp"

#include <cmath>
#include <span>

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

json::object breakdown_object(const Breakdown& breakdown) {
  json::object out(breakdown.parts.size());
  for (const TimeCause cause : Breakdown::keys())
    out[name_of(cause)] = milliseconds(breakdown[cause]);
  return out;
}

void add_accounts(json::object& out, const RequestRecord& record, const Viewer& viewer) {
  out["breakdown_ms"] = breakdown_object(record.breakdown);
  json::array& delays = out["delayed_by"].emplace_array();
  for (const Delay& delay : record.delayed_by) {
    const bool is_shown = !viewer.tenant || *viewer.tenant == delay.tenant;
    delays.push_back({{"id", is_shown ? json::value(to_valid_utf8(delay.id)) : json::value()},
                      {"tenant", is_shown ? text_or_null(delay.tenant) : json::value()},
                      {"time_ms", milliseconds(delay.time)}});
  }
  json::array& stragglers = out["stragglers"].emplace_array();
  for (const Straggler& each : record.stragglers) {
    stragglers.push_back(
        {{"index", each.index}, {"idle_slot_time_ms", milliseconds(each.idle_slot_time)}});
  }
  json::object& work = out["work_tokens"].emplace_object();
  for (const Fate fate : WorkTokens::keys()) work[name_of(fate)] = record.work[fate];
  out["tenant"] = text_or_null(record.tenant);
  out["device_time_ms"] = milliseconds(record.bill.device_time);
  out["kv_block_seconds"] = std::round(record.bill.kv_block_seconds * 1e6) / 1e6;
}

/// vLLM's figures. Null if the engine does not speculate.
json::value drafts_value(const DraftCounts& drafts, int max_draft_tokens,
                         std::span<const DraftCheck> checks) {
  if (max_draft_tokens == 0) return nullptr;
  const auto per = [&](std::int64_t count) {
    return count == 0 ? 0 : static_cast<double>(drafts.num_accepted()) / static_cast<double>(count);
  };
  json::array histogram(drafts.steps_by_accepted.begin(), drafts.steps_by_accepted.end());
  histogram.resize(max_draft_tokens + 1, 0);
  json::object out(9);
  out["mean_acceptance_length"] = 1 + per(drafts.num_steps());
  out["draft_acceptance_rate"] = per(drafts.num_drafted);
  out["acceptance_histogram"] = std::move(histogram);
  out["num_spec_steps"] = drafts.num_steps();
  out["num_accepted_draft_tokens"] = drafts.num_accepted();
  out["num_draft_tokens"] = drafts.num_drafted;
  out["num_spec_tokens"] = max_draft_tokens;
  if (checks.empty()) return out;
  json::array& accepted = out["per_step_accepted"].emplace_array();
  for (const DraftCheck& check : checks) accepted.emplace_back(check.num_accepted);
  json::array& drafted = out["per_step_drafted"].emplace_array();
  for (const DraftCheck& check : checks) drafted.emplace_back(check.num_drafted);
  return out;
}

json::object choice_object(const ChoiceRecord& choice, int max_draft_tokens) {
  json::object out{{"index", choice.index}, {"finish_reason", name_of(choice.finish_reason)}};
  add_figures(out, choice.timeline);
  out["breakdown_ms"] = breakdown_object(choice.breakdown);
  out["seed"] = choice.seed;
  out["weight_versions"] = weight_versions_array(choice);
  out["speculative_decoding"] = drafts_value(choice.drafts, max_draft_tokens, choice.draft_checks);
  return out;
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

json::array weight_versions_array(const ChoiceRecord& choice) {
  json::array out;
  const std::vector<WeightsSpan>& spans = choice.weights;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const int end = i + 1 < spans.size() ? spans[i + 1].first_token : choice.timeline.output_tokens;
    out.push_back({{"version", to_valid_utf8(spans[i].version)},
                   {"start", spans[i].first_token},
                   {"end", end}});
  }
  return out;
}

json::object metrics_object(const RequestRecord& record) {
  return metrics_object(record, {record.tenant});
}

json::object metrics_object(const RequestRecord& record, const Viewer& viewer) {
  json::object out;
  add_figures(out, record.timeline);
  out["prompt_tokens"] = record.prompt_tokens;
  out["cached_tokens"] = record.cached_tokens;
  out["shared_prompt_tokens"] = record.shared_prompt_tokens;
  out["straggler_time_ms"] = milliseconds(record.straggler_time);
  add_accounts(out, record, viewer);
  std::span<const DraftCheck> checks;
  if (record.choices.size() == 1) checks = record.choices[0].draft_checks;
  out["speculative_decoding"] = drafts_value(record.drafts, record.max_draft_tokens, checks);
  json::array& choices = out["choices"].emplace_array();
  for (const ChoiceRecord& choice : record.choices)
    choices.push_back(choice_object(choice, record.max_draft_tokens));
  return out;
}

json::object record_object(const RequestRecord& record, const Viewer& viewer) {
  json::object out{{"id", to_valid_utf8(record.id)},
                   {"arrival_time", unix_time(record.arrival_time)},
                   {"engine", record.engine},
                   {"n", record.n},
                   {"outcome", name_of(record.outcome)},
                   {"error", text_or_null(record.error)},
                   {"tenant", text_or_null(record.tenant)},
                   {"system_fingerprint", text_or_null(record.system_fingerprint)}};
  out["adapter"] = text_or_null(record.adapter);
  out["metrics"] = metrics_object(record, viewer);
  json::array& timelines = out["timelines"].emplace_array();
  for (const ChoiceRecord& choice : record.choices) timelines.push_back(moments_object(choice));
  return out;
}

json::object in_flight_object(const RequestInFlight& request, const Viewer& viewer) {
  json::object out = record_object(request.record, viewer);
  out["outcome"] = nullptr;
  out["state"] = name_of(request.activity());
  json::array& choices = out["metrics"].at("choices").as_array();
  for (std::size_t index = 0; const Activity activity : request.activities) {
    json::object& choice = choices[index].as_object();
    choice["state"] = name_of(activity);
    if (activity != Activity::finished) {
      choice["finish_reason"] = nullptr;
      out["timelines"].at(index).at("finished_ms") = nullptr;
    }
    ++index;
  }
  return out;
}

void hide_cached_tokens(json::object& metrics) {
  metrics.at("cached_tokens") = nullptr;
  metrics.at("work_tokens") = nullptr;  // They leave out the cached tokens, and so give them away.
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
