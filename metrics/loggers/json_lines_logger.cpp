#include "metrics/loggers/json_lines_logger.hpp"

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "metrics/record_json.hpp"
#include "metrics/snapshot_json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;
using std::chrono::steady_clock;
using std::chrono::system_clock;

/// Fields may be added within a version, but never removed, renamed or given another meaning.
constexpr int format_version = 1;

std::string line_of(std::string_view type, system_clock::time_point time, json::object fields) {
  json::object line{{"version", format_version}, {"type", type}, {"time", unix_time(time)}};
  for (auto& field : fields) line[field.key()] = std::move(field.value());
  return to_json_text(json::value(std::move(line))) + '\n';
}

json::array milliseconds_array(const std::vector<Duration>& samples) {
  json::array out;
  for (const Duration sample : samples) out.push_back(milliseconds(sample));
  return out;
}

json::value work_value(const std::optional<StepWork>& work) {
  if (!work) return nullptr;
  return json::object{{"duration_ms", milliseconds(work->duration)},
                      {"prefill_tokens", work->prefill_tokens},
                      {"decode_tokens", work->decode_tokens},
                      {"recomputed_tokens", work->recomputed_tokens}};
}

json::object gauges_object(const Gauges& gauges) {
  return {{"requests_in_flight", gauges.requests_in_flight},
          {"choices_running", gauges.running},
          {"choices_waiting", gauges.waiting},
          {"choices_preempted", gauges.preempted},
          {"choices_waiting_for_kv", gauges.waiting_for_kv},
          {"choices_waiting_for_intake", gauges.waiting_for_intake},
          {"kv_blocks_used", gauges.kv.used},
          {"kv_blocks_cached", gauges.kv.cached},
          {"kv_blocks_free", gauges.kv.free}};
}

json::object counts_object(const StepStats& stats) {
  return {{"prompt_tokens", stats.prompt_tokens},
          {"prefilled_tokens", stats.prefilled_tokens},
          {"cached_tokens", stats.cached_tokens},
          {"shared_prompt_tokens", stats.shared_prompt_tokens},
          {"output_tokens", stats.output_tokens},
          {"discarded_tokens", stats.discarded_tokens},
          {"prefix_query_tokens", stats.prefix_query_tokens},
          {"prefix_hit_tokens", stats.prefix_hit_tokens},
          {"num_preemptions", stats.num_preemptions}};
}

json::object step_object(const StepStats& stats) {
  json::object out;
  out["engine"] = stats.engine;
  out["work"] = work_value(stats.work);
  out["gauges"] = gauges_object(stats.gauges);
  out["counts"] = counts_object(stats);
  json::object& samples = out["samples"].emplace_object();
  samples["arrival_to_first_token_ms"] = milliseconds_array(stats.samples.arrival_to_first_token);
  samples["itl_ms"] = milliseconds_array(stats.samples.itl);
  samples["preempted_time_ms"] = milliseconds_array(stats.samples.preempted_time);
  return out;
}

}  // namespace

void JsonLinesLogger::on_start(const EngineInfo& info) {
  json::object fields;
  fields["config"] = engine_object(info);
  output_->write(line_of("start", system_clock::now(), std::move(fields)));
}

void JsonLinesLogger::on_step(const StepStats& stats) {
  const auto time = system_clock::now() - (steady_clock::now() - stats.time);
  output_->write(line_of("step", time, step_object(stats)));
}

void JsonLinesLogger::on_request(const RequestRecord& record) {
  const auto time = record.arrival_time + record.timeline.e2e_time();
  output_->write(line_of("request", time, record_object(record)));
}

void JsonLinesLogger::on_rejected_request(const RejectionRecord& record) {
  output_->write(line_of("rejection", system_clock::now(), rejection_object(record)));
}

}  // namespace troupe
