#include "metrics/prometheus_logger.hpp"

#include <algorithm>
#include <string>

#include <fmt/core.h>

#include "metrics/feature_metrics.hpp"
#include "metrics/objectives.hpp"
#include "metrics/record_json.hpp"
#include "metrics/tenant_label.hpp"

namespace troupe {
namespace {

std::shared_ptr<const SampleOrigin> origin_of(RequestName request) {
  return std::make_shared<const SampleOrigin>(
      SampleOrigin{std::move(request), unix_time(std::chrono::system_clock::now())});
}

/// As Python prints it.
template <class Number>
std::string python_text(std::optional<Number> number) {
  return number ? std::to_string(*number) : "None";
}

std::string python_text(double number) {
  const std::string text = fmt::format("{}", number);
  return text.find_first_not_of("0123456789") == std::string::npos ? text + ".0" : text;
}

/// Routers that read vLLM's labels take blocks times their size for tokens, and expect Python's
/// spelling.
void set_cache_config(Registry::Writer registry, const EngineInfo& info) {
  const double concurrency =
      static_cast<double>(info.kv_cache_tokens()) / std::max(info.max_model_len, 1);
  registry.set(
      Metric::cache_config, 1,
      {std::to_string(registry.engine()), std::to_string(info.block_size),
       std::to_string(info.kv_cache_rows()), info.kv_cache_dtype,
       info.enable_prefix_caching ? "True" : "False", python_text(info.gpu_memory_utilization),
       std::to_string(info.kv_cache_tokens()), python_text(concurrency),
       python_text(info.kv_cache_memory_bytes), python_text(info.num_gpu_blocks_override), "None",
       python_text(info.sliding_window)});
}

}  // namespace

PrometheusLogger::PrometheusLogger(Registry::Writer registry, TimePoint start)
    : registry_(registry), prompt_rate_(start), generation_rate_(start) {}

void PrometheusLogger::on_start(const EngineInfo& info) {
  objectives_ = info.objectives;
  registry_.set(Metric::build_info, 1, {info.version, info.device});
  set_cache_config(registry_, info);
  start_feature_metrics(registry_, info);
  for (int rank = 0; rank < info.tensor_parallel_size; ++rank)
    registry_.set(Metric::worker_busy, 0, {std::to_string(rank)});
  gauges_.kv.free = info.num_blocks;
}

void PrometheusLogger::on_step(const StepStats& stats) {
  gauges_ = stats.gauges;
  if (stats.work) count_work(*stats.work);
  count_tokens(stats);
  registry_.add(Metric::preemptions, stats.num_preemptions);
  count_accounts(stats);
  count_drafts(registry_, stats.drafts);
  observe_samples(stats.samples);
}

void PrometheusLogger::on_request(const RequestRecord& record) {
  const Timeline& timeline = record.timeline;
  const Origin origin = origin_of({record.id, record.tenant, record.traceparent, timeline.arrival});
  const std::span choices(record.choices);
  Breakdown time;
  for (const ChoiceRecord& choice : choices) {
    observe_choice(choice, origin);
    time += choice.breakdown;
  }
  for (const TimeCause cause : Breakdown::keys())
    registry_.add(Metric::choice_time, to_seconds(time[cause]), {name_of(cause)});
  for (std::size_t first = 0; first < choices.size(); first += record.n) {
    observe_prompt(choices.subspan(first, record.n));
  }
  count_outcome(record);
  observe_time(Metric::request_ttft, timeline.arrival_to_first_token(), origin);
  observe_time(Metric::request_e2e, timeline.e2e_time(), origin, {name_of(record.outcome)});
  observe_time(Metric::request_queue_time, timeline.queue_time(), origin);
  if (choices.size() > 1)
    observe_time(Metric::request_straggler_time, record.straggler_time, origin);
  registry_.observe(Metric::request_output_tokens, timeline.output_tokens);
}

void PrometheusLogger::on_rejected_request(const RejectionRecord& record) {
  registry_.add(Metric::requests_rejected, 1, {name_of(record.reason)});
  registry_.add(Metric::tenant_rejections, 1,
                {tenant_label(record.tenant), name_of(record.reason)});
  if (is_miss(objectives_, record.reason))
    registry_.add(Metric::requests_missed_slo, 1, {"refused"});
  if (record.limit == QueueLimit::max_num_queued_reqs)
    registry_.add(Metric::admission_rejections, 1, {"max_num_queued_reqs"});
  if (record.limit == QueueLimit::max_num_queued_tokens)
    registry_.add(Metric::admission_rejections, 1, {"max_num_queued_tokens"});
}

void PrometheusLogger::set_gauges(TimePoint now) {
  set_state(gauges_);
  registry_.set(Metric::oldest_waiting,
                to_seconds(now - std::min(now, gauges_.waiting_since.value_or(now))));
  registry_.set(Metric::legacy_prompt_throughput, prompt_rate_.per_second(now));
  registry_.set(Metric::legacy_generation_throughput, generation_rate_.per_second(now));
}

void PrometheusLogger::set_state(const Gauges& gauges) {
  registry_.set(Metric::requests_in_flight, gauges.requests_in_flight);
  registry_.set(Metric::running, gauges.running);
  registry_.set(Metric::waiting, gauges.waiting);
  registry_.set(Metric::waiting_by_vllm_reason, gauges.waiting - gauges.deferred, {"capacity"});
  registry_.set(Metric::waiting_by_vllm_reason, gauges.deferred, {"deferred"});
  registry_.set(Metric::preempted, gauges.preempted);
  registry_.set(Metric::waiting_by_reason, gauges.preempted, {"preempted"});
  registry_.set(Metric::waiting_by_reason, gauges.waiting_for_kv, {"kv"});
  registry_.set(Metric::waiting_by_reason, gauges.waiting_for_intake, {"intake"});
  const int waiting_for_slots =
      gauges.waiting - gauges.preempted - gauges.waiting_for_kv - gauges.waiting_for_intake;
  registry_.set(Metric::waiting_by_reason, waiting_for_slots, {"slots"});
  registry_.set(Metric::sleep_state, gauges.sleep_level ? 0 : 1, {"awake"});
  registry_.set(Metric::sleep_state, gauges.sleep_level == 1 ? 1 : 0, {"weights_offloaded"});
  registry_.set(Metric::sleep_state, gauges.sleep_level == 2 ? 1 : 0, {"discard_all"});
  registry_.set(Metric::kv_usage, gauges.kv.fraction());
  registry_.set(Metric::kv_blocks, gauges.kv.used, {"used"});
  registry_.set(Metric::kv_blocks, gauges.kv.cached, {"cached"});
  registry_.set(Metric::kv_blocks, gauges.kv.free, {"free"});
}

void PrometheusLogger::count_work(const StepWork& work) {
  registry_.add(Metric::computed_tokens, work.prefill_tokens, {"prefill"});
  registry_.add(Metric::computed_tokens, work.decode_tokens, {"decode"});
  registry_.add(Metric::computed_tokens, work.recomputed_tokens, {"recompute"});
  registry_.observe(Metric::step_tokens, work.total_tokens());
  for (int rank = 0; const Duration time : work.rank_durations) {
    registry_.add(Metric::worker_busy, to_seconds(time), {std::to_string(rank++)});
  }
  registry_.observe(Metric::step_time, to_seconds(work.duration));
}

void PrometheusLogger::count_tokens(const StepStats& stats) {
  const std::int64_t reused = stats.cached_tokens + stats.shared_prompt_tokens;
  registry_.add(Metric::prompt_tokens, stats.prompt_tokens);
  registry_.add(Metric::prefilled_tokens, stats.prefilled_tokens);
  registry_.add(Metric::prefilled_tokens_cached, reused);
  registry_.add(Metric::prefilled_tokens_by_source, reused, {"local_cache_hit"});
  registry_.add(Metric::prefilled_tokens_by_source, stats.prefilled_tokens - reused,
                {"local_compute"});
  registry_.add(Metric::shared_prompt_tokens, stats.shared_prompt_tokens);
  registry_.add(Metric::generation_tokens, stats.output_tokens);
  registry_.add(Metric::discarded_tokens, stats.discarded_tokens);
  registry_.add(Metric::prefix_queries, stats.prefix_query_tokens);
  registry_.add(Metric::prefix_hits, stats.prefix_hit_tokens);
  registry_.add(Metric::cached_tokens_by_source, stats.prefix_hit_tokens, {"device"});
  prompt_rate_.add(stats.work ? stats.work->prefill_tokens : 0, stats.time);
  generation_rate_.add(stats.output_tokens, stats.time);
}

void PrometheusLogger::count_accounts(const StepStats& stats) {
  for (const Fate fate : WorkTokens::keys())
    registry_.add(Metric::work_tokens, stats.settled_work[fate], {name_of(fate)});
  registry_.add(Metric::kv_block_time, stats.kv_block_seconds);
  registry_.add(Metric::estimated_flops, stats.estimated.flops);
  registry_.add(Metric::estimated_read_bytes, stats.estimated.read_bytes);
  registry_.add(Metric::estimated_write_bytes, stats.estimated.write_bytes);
  for (const TenantUse& use : stats.tenants) {
    const std::string_view tenant = tenant_label(use.tenant);
    registry_.add(Metric::tenant_prompt_tokens, use.prompt_tokens, {tenant});
    registry_.add(Metric::tenant_output_tokens, use.output_tokens, {tenant});
    registry_.add(Metric::tenant_device_time, to_seconds(use.bill.device_time), {tenant});
    registry_.add(Metric::tenant_kv_block_time, use.bill.kv_block_seconds, {tenant});
  }
}

void PrometheusLogger::observe_samples(const StepSamples& samples) {
  const std::vector<RequestName>& senders = samples.first_token_senders;
  for (std::size_t i = 0; const Duration time : samples.arrival_to_first_token) {
    observe_time(Metric::choice_ttft, time, i < senders.size() ? origin_of(senders[i]) : nullptr);
    ++i;
  }
  registry_.observe_all(
      Metric::inter_token_latency, samples.itl,
      samples.longest_gap_sender ? origin_of(*samples.longest_gap_sender) : nullptr);
  registry_.observe_all(Metric::preemption_stall, samples.preempted_time);
  registry_.observe_all(Metric::block_lifetime, samples.block_lifetime);
  registry_.observe_all(Metric::block_idle_time, samples.block_idle_time);
  registry_.observe_all(Metric::block_reuse_gap, samples.block_reuse_gap);
}

void PrometheusLogger::count_outcome(const RequestRecord& record) {
  const std::string_view outcome = name_of(record.outcome);
  registry_.add(Metric::requests, 1, {outcome});
  registry_.add(Metric::tenant_requests, 1, {tenant_label(record.tenant), outcome});
  if (record.error_cause) registry_.add(Metric::request_errors, 1, {name_of(*record.error_cause)});
  if (is_within(objectives_, record)) {
    registry_.add(Metric::requests_within_slo, 1);
  } else if (is_miss(objectives_, record)) {
    registry_.add(Metric::requests_missed_slo, 1,
                  {is_completed(record.outcome) ? "slow" : outcome});
  }
}

void PrometheusLogger::observe_choice(const ChoiceRecord& choice, const Origin& origin) {
  const Timeline& timeline = choice.timeline;
  const bool completed = is_completed(choice.finish_reason);
  registry_.add(Metric::choices_finished, 1, {name_of(choice.finish_reason)});
  if (choice.is_corrupted) registry_.add(Metric::choices_corrupted, 1);
  registry_.observe(Metric::choice_prompt_tokens, choice.prompt_tokens);
  registry_.observe(Metric::choice_generation_tokens, timeline.output_tokens);
  registry_.observe(Metric::choice_max_tokens, choice.max_tokens);
  registry_.observe(Metric::choice_preemptions, timeline.num_preemptions);
  if (completed || timeline.first_token) {
    registry_.observe(Metric::choice_computed_prompt_tokens,
                      choice.prompt_tokens - choice.cached_tokens - choice.shared_prompt_tokens);
  }
  if (!completed) return;  // Clients that give up would skew the latencies.
  observe_time(Metric::choice_tpot, timeline.mean_itl(), origin);
  observe_time(Metric::choice_e2e, timeline.e2e_time(), origin);
  observe_time(Metric::choice_queue_time, timeline.queue_time(), origin);
  observe_time(Metric::choice_prefill_time, timeline.prefill_time(), origin);
  observe_time(Metric::choice_decode_time, timeline.generation_time(), origin);
  observe_time(Metric::choice_inference_time, timeline.inference_time(), origin);
}

void PrometheusLogger::observe_prompt(std::span<const ChoiceRecord> choices) {
  int longest = 0;
  for (const ChoiceRecord& choice : choices)
    longest = std::max(longest, choice.timeline.output_tokens);
  registry_.observe(Metric::prompt_n, static_cast<double>(choices.size()));
  registry_.observe(Metric::prompt_longest_output, longest);
}

void PrometheusLogger::observe_time(Metric metric, std::optional<Duration> time,
                                    const Origin& origin, LabelValues values) {
  if (time) registry_.observe(metric, to_seconds(*time), values, origin);
}

}  // namespace troupe
