#include "metrics/loggers/json_lines_logger.hpp"

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "core/support/utf8.hpp"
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

json::object gauges_object(const Gauges& gauges, TimePoint now) {
  return {{"requests_in_flight", gauges.requests_in_flight},
          {"choices_running", gauges.running},
          {"choices_waiting", gauges.waiting},
          {"choices_preempted", gauges.preempted},
          {"choices_waiting_for_kv", gauges.waiting_for_kv},
          {"choices_waiting_for_intake", gauges.waiting_for_intake},
          {"kv_blocks_used", gauges.kv.used},
          {"kv_blocks_cached", gauges.kv.cached},
          {"kv_blocks_free", gauges.kv.free},
          {"oldest_waiting_ms",
           gauges.waiting_since ? milliseconds(now - *gauges.waiting_since) : json::value()}};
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
          {"num_preemptions", stats.num_preemptions},
          {"kv_block_seconds", stats.kv_block_seconds}};
}

json::object fates_object(const WorkTokens& work) {
  json::object out;
  for (const Fate fate : WorkTokens::keys()) out[name_of(fate)] = work[fate];
  return out;
}

json::object bill_object(const Bill& bill) {
  return {{"device_time_ms", milliseconds(bill.device_time)},
          {"kv_block_seconds", bill.kv_block_seconds}};
}

json::object use_object(const TenantUse& use) {
  json::object out = bill_object(use.bill);
  out["tenant"] = use.tenant.empty() ? json::value() : json::value(to_valid_utf8(use.tenant));
  out["prompt_tokens"] = use.prompt_tokens;
  out["output_tokens"] = use.output_tokens;
  return out;
}

/// Most steps settle nothing, so what would be all zeros is left out.
void add_accounts(json::object& out, const StepStats& stats) {
  json::array& tenants = out["tenants"].emplace_array();
  for (const TenantUse& use : stats.tenants) tenants.push_back(use_object(use));
  if (stats.settled_work != WorkTokens{}) out["work_tokens"] = fates_object(stats.settled_work);
  const Bill& bill = stats.late_bill;
  if (stats.late_work != WorkTokens{} || bill.device_time > Duration{} ||
      bill.kv_block_seconds > 0) {
    json::object late = bill_object(bill);
    late["work_tokens"] = fates_object(stats.late_work);
    out["late"] = std::move(late);
  }
  if (stats.drafts.num_drafted > 0) {
    out["drafts"] = json::object{{"num_spec_steps", stats.drafts.num_steps()},
                                 {"num_draft_tokens", stats.drafts.num_drafted},
                                 {"num_accepted_draft_tokens", stats.drafts.num_accepted()}};
  }
  if (stats.estimated.flops > 0) {
    out["estimated"] = json::object{{"flops", stats.estimated.flops},
                                    {"read_bytes", stats.estimated.read_bytes},
                                    {"write_bytes", stats.estimated.write_bytes}};
  }
}

json::object samples_object(const StepSamples& samples) {
  json::object out;
  out["arrival_to_first_token_ms"] = milliseconds_array(samples.arrival_to_first_token);
  out["itl_ms"] = milliseconds_array(samples.itl);
  out["preempted_time_ms"] = milliseconds_array(samples.preempted_time);
  if (samples.block_lifetime.empty()) return out;
  out["kv_block_lifetime_ms"] = milliseconds_array(samples.block_lifetime);
  out["kv_block_idle_ms"] = milliseconds_array(samples.block_idle_time);
  out["kv_block_reuse_gap_ms"] = milliseconds_array(samples.block_reuse_gap);
  return out;
}

json::object step_object(const StepStats& stats) {
  json::object out;
  out["engine"] = stats.engine;
  out["work"] = work_value(stats.work);
  out["gauges"] = gauges_object(stats.gauges, stats.time);
  out["counts"] = counts_object(stats);
  out["samples"] = samples_object(stats.samples);
  add_accounts(out, stats);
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
