#include "metrics/prometheus_logger.hpp"

#include <algorithm>
#include <string>

namespace troupe {

PrometheusLogger::PrometheusLogger(Registry::Writer registry, TimePoint start)
    : registry_(std::move(registry)), prompt_rate_(start), generation_rate_(start) {}

void PrometheusLogger::on_start(const EngineInfo& info) {
  objectives_ = info.objectives;
  registry_.set(Metric::build_info, 1, {info.version, info.device});
  // Routers that read vLLM's labels take blocks times their size for tokens, and expect Python's
  // spelling of a boolean.
  registry_.set(
      Metric::cache_config, 1,
      {registry_.engine(), std::to_string(info.block_size), std::to_string(info.kv_cache_rows()),
       info.kv_cache_dtype, info.enable_prefix_caching ? "True" : "False"});
  for (int rank = 0; rank < info.tensor_parallel_size; ++rank)
    registry_.set(Metric::worker_busy, 0, {std::to_string(rank)});
  set_gauges({.kv = {.free = info.num_blocks}});
}

void PrometheusLogger::on_step(const StepStats& stats) {
  set_gauges(stats.gauges);
  if (stats.work) count_work(*stats.work);
  count_tokens(stats);
  registry_.add(Metric::preemptions, stats.num_preemptions);
  for (const Duration time : stats.samples.arrival_to_first_token)
    observe_time(Metric::choice_ttft, time);
  for (const Duration gap : stats.samples.itl) observe_time(Metric::inter_token_latency, gap);
  for (const Duration stall : stats.samples.preempted_time)
    observe_time(Metric::preemption_stall, stall);
}

void PrometheusLogger::on_request(const RequestRecord& record) {
  const std::span choices(record.choices);
  for (const ChoiceRecord& choice : choices) observe_choice(choice);
  for (std::size_t first = 0; first < choices.size(); first += record.n) {
    observe_prompt(choices.subspan(first, record.n));
  }
  const std::string_view outcome = name_of(record.outcome);
  registry_.add(Metric::requests, 1, {outcome});
  if (record.error_cause) registry_.add(Metric::request_errors, 1, {name_of(*record.error_cause)});
  if (std::ranges::all_of(choices, [&](const auto& choice) { return meets_objectives(choice); })) {
    registry_.add(Metric::requests_within_slo, 1);
  }
  observe_time(Metric::request_ttft, record.timeline.arrival_to_first_token());
  observe_time(Metric::request_e2e, record.timeline.e2e_time(), {outcome});
  observe_time(Metric::request_queue_time, record.timeline.queue_time());
  if (choices.size() > 1) observe_time(Metric::request_straggler_time, record.straggler_time);
  registry_.observe(Metric::request_output_tokens, record.timeline.output_tokens);
}

void PrometheusLogger::on_rejection(RejectReason reason) {
  registry_.add(Metric::requests_rejected, 1, {name_of(reason)});
}

void PrometheusLogger::set_rates(TimePoint now) {
  registry_.set(Metric::legacy_prompt_throughput, prompt_rate_.per_second(now));
  registry_.set(Metric::legacy_generation_throughput, generation_rate_.per_second(now));
}

void PrometheusLogger::set_gauges(const Gauges& gauges) {
  registry_.set(Metric::requests_in_flight, gauges.requests_in_flight);
  registry_.set(Metric::running, gauges.running);
  registry_.set(Metric::waiting, gauges.waiting);
  registry_.set(Metric::preempted, gauges.preempted);
  registry_.set(Metric::waiting_by_reason, gauges.preempted, {"preempted"});
  registry_.set(Metric::waiting_by_reason, gauges.waiting_for_kv, {"kv"});
  registry_.set(Metric::waiting_by_reason, gauges.waiting_for_intake, {"intake"});
  const int waiting_for_slots =
      gauges.waiting - gauges.preempted - gauges.waiting_for_kv - gauges.waiting_for_intake;
  registry_.set(Metric::waiting_by_reason, waiting_for_slots, {"slots"});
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
  observe_time(Metric::step_time, work.duration);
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
  prompt_rate_.add(stats.work ? stats.work->prefill_tokens : 0, stats.time);
  generation_rate_.add(stats.output_tokens, stats.time);
}

void PrometheusLogger::observe_choice(const ChoiceRecord& choice) {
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
  observe_time(Metric::choice_tpot, timeline.mean_itl());
  observe_time(Metric::choice_e2e, timeline.e2e_time());
  observe_time(Metric::choice_queue_time, timeline.queue_time());
  observe_time(Metric::choice_prefill_time, timeline.prefill_time());
  observe_time(Metric::choice_decode_time, timeline.generation_time());
  observe_time(Metric::choice_inference_time, timeline.inference_time());
}

void PrometheusLogger::observe_prompt(std::span<const ChoiceRecord> choices) {
  int longest = 0;
  for (const ChoiceRecord& choice : choices)
    longest = std::max(longest, choice.timeline.output_tokens);
  registry_.observe(Metric::prompt_n, static_cast<double>(choices.size()));
  registry_.observe(Metric::prompt_longest_output, longest);
}

void PrometheusLogger::observe_time(Metric metric, std::optional<Duration> time,
                                    LabelValues values) {
  if (time) registry_.observe(metric, to_seconds(*time), values);
}

bool PrometheusLogger::meets_objectives(const ChoiceRecord& choice) const {
  const auto within = [](std::optional<Duration> time, std::optional<Duration> objective) {
    return !time || !objective || *time <= *objective;
  };
  return is_completed(choice.finish_reason) &&
         within(choice.timeline.arrival_to_first_token(), objectives_.time_to_first_token) &&
         within(choice.timeline.mean_itl(), objectives_.time_per_output_token);
}

}  // namespace troupe
