#include "metrics/loggers/request_spans.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/core.h>

#include "metrics/loggers/traceparent.hpp"
#include "metrics/random_bytes.hpp"

namespace troupe {
namespace {

using otlp::Attribute;
using otlp::Span;

constexpr std::size_t span_id_bytes = 8;

otlp::Time calendar_time(const RequestRecord& record, TimePoint moment) {
  return record.arrival_time + (moment - record.timeline.arrival);
}

/// The gen_ai.latency names and their meanings are vLLM's.
void add_timeline(std::vector<Attribute>& out, const Timeline& timeline) {
  const auto add_seconds = [&](std::string_view key, std::optional<Duration> time) {
    if (time) out.emplace_back(key, to_seconds(*time));
  };
  add_seconds("gen_ai.latency.e2e", timeline.e2e_time());
  add_seconds("gen_ai.latency.time_in_queue", timeline.queue_time());
  add_seconds("gen_ai.latency.time_to_first_token", timeline.arrival_to_first_token());
  add_seconds("gen_ai.latency.time_in_model_prefill", timeline.prefill_time());
  add_seconds("gen_ai.latency.time_in_model_decode", timeline.generation_time());
  add_seconds("gen_ai.latency.time_in_model_inference", timeline.inference_time());
  add_seconds("troupe.preempted_time", timeline.preempted_time());
  out.emplace_back("troupe.num_preemptions", timeline.num_preemptions);
  out.emplace_back("troupe.recomputed_tokens", timeline.recomputed_tokens);
}

/// An attribute's key is a view, so these must last.
template <class Parts>
std::vector<std::string> keys_of(std::string_view prefix) {
  std::vector<std::string> keys;
  for (const auto key : Parts::keys()) keys.push_back(fmt::format("{}{}", prefix, name_of(key)));
  return keys;
}

void add_breakdown(std::vector<Attribute>& out, const Breakdown& breakdown) {
  static const auto keys = keys_of<Breakdown>("troupe.breakdown.");
  for (std::size_t i = 0; i < keys.size(); ++i)
    out.emplace_back(keys[i], to_seconds(breakdown.parts[i]));
}

void add_account(std::vector<Attribute>& out, const RequestRecord& record) {
  static const auto keys = keys_of<WorkTokens>("troupe.work_tokens.");
  for (std::size_t i = 0; i < keys.size(); ++i) out.emplace_back(keys[i], record.work.parts[i]);
  add_breakdown(out, record.breakdown);
  out.emplace_back("troupe.device_time", to_seconds(record.bill.device_time));
  out.emplace_back("troupe.kv_block_seconds", record.bill.kv_block_seconds);
  out.emplace_back("troupe.system_fingerprint", record.system_fingerprint);
}

/// A cast would turn 0.7 into 0.699999988.
double as_written(float number) {
  const std::string digits = fmt::format("{}", number);
  double wide = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), wide);
  return wide;
}

std::vector<Attribute> request_attributes(const RequestRecord& record, const std::string& model) {
  std::vector<std::string_view> finish_reasons;
  int max_tokens = 0;
  for (const ChoiceRecord& choice : record.choices) {
    finish_reasons.push_back(name_of(choice.finish_reason));
    max_tokens = std::max(max_tokens, choice.max_tokens);
  }
  return {{"gen_ai.provider.name", "troupe"},
          {"gen_ai.request.model", model},
          {"gen_ai.request.max_tokens", max_tokens},
          {"gen_ai.request.temperature", as_written(record.temperature)},
          {"gen_ai.request.top_p", as_written(record.top_p)},
          {"gen_ai.request.choice.count", record.n},
          {"gen_ai.response.id", record.id},
          {"gen_ai.response.finish_reasons", finish_reasons},
          {"gen_ai.usage.input_tokens", record.prompt_tokens},
          {"gen_ai.usage.output_tokens", record.timeline.output_tokens},
          {"gen_ai.usage.cache_read.input_tokens", record.cached_tokens},
          // vLLM's names for four of OpenTelemetry's, so that saved queries keep working.
          {"gen_ai.request.id", record.id},
          {"gen_ai.request.n", record.n},
          {"gen_ai.usage.prompt_tokens", record.prompt_tokens},
          {"gen_ai.usage.completion_tokens", record.timeline.output_tokens},
          {"troupe.outcome", std::string(name_of(record.outcome))},
          {"troupe.shared_prompt_tokens", record.shared_prompt_tokens},
          {"troupe.straggler_time", to_seconds(record.straggler_time)}};
}

Span span_under(const TraceParent& parent, const RequestRecord& record, const Timeline& timeline,
                FinishReason outcome, std::vector<Attribute> attributes) {
  add_timeline(attributes, timeline);
  if (!record.tenant.empty()) attributes.emplace_back("troupe.tenant", record.tenant);
  return {.trace_id = parent.trace_id,
          .id = random_bytes(span_id_bytes),
          .parent_id = parent.span_id,
          .trace_state = parent.state,
          .start = record.arrival_time,
          .end = calendar_time(record, timeline.finished),
          .attributes = std::move(attributes),
          .error = outcome == FinishReason::error ? std::optional(record.error) : std::nullopt};
}

std::vector<otlp::Event> events_of(const RequestRecord& record, const Timeline& timeline) {
  std::vector<otlp::Event> events;
  const auto add = [&](std::string_view name, std::optional<TimePoint> moment) {
    if (moment) events.push_back({name, calendar_time(record, *moment)});
  };
  add("scheduled", timeline.scheduled);
  add("first_token", timeline.first_token);
  for (const TimeSpan& stall : timeline.stalls) {
    add("preempted", stall.start);
    if (stall.end < timeline.finished) add("resumed", stall.end);  // Else it ended while preempted.
  }
  std::ranges::sort(events, {}, &otlp::Event::time);
  return events;
}

Span choice_span(const TraceParent& parent, const RequestRecord& record,
                 const ChoiceRecord& choice) {
  // No gen_ai.usage here: back ends sum that over a trace, and would count each token twice.
  Span span = span_under(parent, record, choice.timeline, choice.finish_reason,
                         {{"troupe.choice.index", choice.index},
                          {"troupe.choice.seed", choice.seed},
                          {"troupe.choice.output_tokens", choice.timeline.output_tokens},
                          {"gen_ai.response.finish_reasons",
                           std::vector<std::string_view>{name_of(choice.finish_reason)}}});
  add_breakdown(span.attributes, choice.breakdown);
  span.name = "llm_choice";
  span.events = events_of(record, choice.timeline);
  return span;
}

}  // namespace

std::vector<Span> request_spans(const RequestRecord& record, const std::string& model_name,
                                const TraceSampler& sampler) {
  const TraceParent caller =
      trace_of(record.id, record.timeline.arrival, record.traceparent, record.tracestate);
  if (!sampler.takes(caller)) return {};
  Span request = span_under(caller, record, record.timeline, record.outcome,
                            request_attributes(record, model_name));
  add_account(request.attributes, record);
  request.name = "llm_request";
  request.kind = otlp::SpanKind::server;
  const TraceParent parent{
      .trace_id = request.trace_id, .span_id = request.id, .state = caller.state};
  std::vector<Span> spans;
  spans.reserve(1 + record.choices.size());
  spans.push_back(std::move(request));
  for (const ChoiceRecord& choice : record.choices)
    spans.push_back(choice_span(parent, record, choice));
  return spans;
}

}  // namespace troupe
