#include "actors/setup/loading.hpp"

#include <random>

#include <spdlog/spdlog.h>

#include "actors/kv_events/publisher.hpp"
#include "actors/setup/adapters.hpp"
#include "actors/setup/drafting.hpp"
#include "actors/setup/first_costs.hpp"
#include "actors/setup/option_checks.hpp"
#include "actors/setup/pooling_setup.hpp"
#include "actors/setup/reloading.hpp"
#include "actors/setup/sizing.hpp"
#include "actors/setup/stats_setup.hpp"
#include "actors/setup/text_setup.hpp"
#include "actors/setup/warm_up.hpp"
#include "actors/setup/work_estimate.hpp"
#include "core/support/arithmetic.hpp"
#include "core/support/utf8.hpp"
#include "core/version.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/checkpoint/weight_size.hpp"

namespace troupe {
namespace {

SchedulingPolicy scheduling_policy_of(std::string_view name) {
  if (name == "fcfs") return SchedulingPolicy::fcfs;
  return name == "priority" ? SchedulingPolicy::priority : SchedulingPolicy::fair;
}

std::uint64_t random_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

SchedulerConfig scheduler_config(const EngineOptions& options, const Devices& devices,
                                 const RunnerOptions& sizes, const std::vector<Ranks>& replicas) {
  SchedulerConfig config{
      .num_blocks = fewest_blocks(replicas),
      .block_size = options.block_size,
      .max_num_seqs = sizes.max_slots,
      .max_num_batched_tokens = sizes.max_rows,
      .max_steps_in_flight = devices.steps_in_flight,
      .enable_prefix_caching = options.enable_prefix_caching,
      .admission = options.admission_policy == "forecast" ? AdmissionPolicy::forecast
                                                          : AdmissionPolicy::optimistic,
      .hash_seed = random_seed(),
      .long_prefill_token_threshold = options.long_prefill_token_threshold,
      .pacing = Pacing{},
      .cache_groups = replicas[0][0]->cache_groups(),
      .policy = scheduling_policy_of(options.scheduling_policy),
      .kv_sample_share = options.kv_cache_metrics ? options.kv_cache_metrics_sample : 0,
      .max_loras = sizes.adapters.num_slots};
  if (options.max_queue_time) config.max_queue_time = bounded(*options.max_queue_time);
  return config;
}

void schedule_drafts(const Drafting& drafting, SchedulerConfig& config) {
  config.speculation = drafting.scheduling;
  config.max_steps_in_flight = 1;
  spdlog::info("speculating by {}, with up to {} drafts a step", drafting.method,
               drafting.scheduling.max_drafts);
}

/// What the options and the other parts say.
EngineInfo describe_engine(const EngineOptions& options, const EngineParts& parts) {
  const SchedulerConfig& scheduler = parts.scheduler;
  return {// A folder's name may be any bytes, and this one goes into JSON and labels.
          .model_name = to_valid_utf8(
              options.served_model_name.empty() ? options.model : options.served_model_name),
          .version = std::string(version()),
          .tensor_parallel_size = options.tensor_parallel_size,
          .data_parallel_size = options.data_parallel_size,
          .max_model_len = parts.policy.max_model_len,
          .max_num_seqs = scheduler.max_num_seqs,
          .max_num_batched_tokens = scheduler.max_num_batched_tokens,
          .block_size = options.block_size,
          .num_blocks = scheduler.num_blocks,
          .enable_prefix_caching = scheduler.enable_prefix_caching,
          .has_chat_template = parts.encoder->chat_template.has_value(),
          .objectives = {options.slo_ttft, options.slo_tpot},
          .num_gpu_blocks_override = options.num_gpu_blocks_override,
          .admission_policy = options.admission_policy,
          .scheduling_policy = options.scheduling_policy,
          .blocks_per_row = CacheLayout(scheduler).blocks_per_row(parts.policy.max_model_len),
          .gpu_memory_utilization = options.gpu_memory_utilization,
          .kv_cache_memory_bytes = options.kv_cache_memory_bytes,
          .max_draft_tokens = scheduler.speculation ? scheduler.speculation->max_drafts : 0,
          .keeps_draft_checks = options.keeps_draft_checks,
          .max_loras = scheduler.max_loras};
}

/// Loads the weights, and fills in all that depends on the devices.
ServedModel load_model(const EngineOptions& options, const Checkpoint& checkpoint,
                       const DeviceSource& source, EngineParts& parts, Fingerprint& fingerprint) {
  const ModelConfig& config = checkpoint.config;
  const int length = requested_length(options, config);
  Devices devices = open_devices(options, checkpoint, source);
  const std::string description = devices.replicas[0][0]->description();
  const bool is_on_cpu = description.starts_with("cpu");
  RunnerOptions sizes = size_runners(options, config, devices, length, parts.policy.num_tokens);
  sizes.adapters = slot_options(options, is_on_cpu);
  const std::optional<Drafting> drafting = load_drafting(
      options, {config, parts.encoder->tokenizer, length, is_on_cpu, devices.weight_dtype});
  if (drafting) sizes.drafter = drafting->source;
  if (options.load_format != "dummy") fingerprint.add_weights(checkpoint.folder);
  const auto weights = open_weights(options, checkpoint, devices.weight_dtype);
  const std::int64_t weight_bytes =
      least_weight_bytes(*weights, config, devices.weight_dtype, options.quantization);
  require_room_for_weights(devices, weight_bytes + (drafting ? drafting->weight_bytes : 0));
  parts.replicas = load_replicas(devices, config, *weights, sizes);
  if (description.starts_with("cuda")) warm_up(parts.replicas, sizes, !config.pooler);
  parts.scheduler = scheduler_config(options, devices, sizes, parts.replicas);
  if (drafting) schedule_drafts(*drafting, parts.scheduler);
  parts.scheduler.kv_events = !parts.kv_outlets.empty();
  parts.policy.max_model_len =
      fitted_length(options, length, parts.scheduler.num_blocks, CacheLayout(parts.scheduler));
  parts.info = describe_engine(options, parts);
  parts.info.device = description;
  parts.info.kv_cache_dtype = devices.kv_cache_dtype;
  parts.info.fast_paths = *devices.fast_paths;
  parts.info.sliding_window = sliding_window_of(config);
  if (options.enable_mfu_metrics) {
    parts.info.model_work = std::make_shared<const ModelWork>(
        estimate_work(config, work_sizes(options, config, devices, weight_bytes)));
  }
  sizes.num_blocks =
      divide_up(parts.scheduler.num_blocks, table_shape(parts.scheduler.cache_groups).row_width);
  ServedModel served{options, config, sizes, devices.weight_dtype, is_on_cpu};
  served.options.model = std::filesystem::absolute(checkpoint.folder.path()).string();
  return served;
}

}  // namespace

EngineParts load_engine_parts(const EngineOptions& options, const DeviceSource& source) {
  check_options(options);
  check_adapter_options(options);
  EngineParts parts{.queue = {.max_choices = options.max_num_queued_reqs,
                              .max_prompt_tokens = options.max_num_queued_tokens,
                              .allows_priority = options.scheduling_policy == "priority"},
                    .step_timeout = bounded(options.step_timeout),
                    .max_working_bytes = options.max_working_bytes};
  parts.seed = options.seed.value_or(random_seed());
  parts.stats = make_stats_options(options);  // First, so that a mistake shows before a download.
  parts.kv_outlets = start_kv_publishers(options.kv_events_config, options.data_parallel_size);
  const ModelFolder folder = locate_checkpoint(options, true);
  Fingerprint fingerprint;
  const Checkpoint checkpoint = read_checkpoint(options, folder);
  spdlog::info("the model's type is {}, and it has {} layers", checkpoint.config.family,
               checkpoint.config.num_layers);
  parts.encoder = load_encoder(options, folder, fingerprint);
  parts.policy = load_policy(options, checkpoint, *parts.encoder);
  ServedModel served = load_model(options, checkpoint, source, parts, fingerprint);
  parts.adapters = load_adapters(options, checkpoint.config, served.sizes.adapters,
                                 parts.replicas[0][0]->adaptable(), parts.info.model_name);
  parts.max_lora_rank = served.sizes.adapters.max_rank;
  fingerprint.add("config.json", checkpoint.config_json);
  fingerprint.add(modelopt_config_file, folder.read_if_present(modelopt_config_file).value_or(""));
  fingerprint.add_settings(options, parts.info, parts.policy, served.sizes.max_positions);
  served.digests = fingerprint.digests();
  add_pooling(checkpoint.config, parts, fingerprint);
  parts.info.system_fingerprint = fingerprint.finish();
  if (served.is_on_cpu && options.tensor_parallel_size == 1) {
    parts.info.first_costs = std::make_shared<const CostModel>(
        measure_first_costs(*parts.replicas[0][0], checkpoint.config));
  }
  parts.weight_source = make_weight_source(std::move(served), source);
  // One may have been rotated while there was no engine to tell.
  parts.stats.loggers->reopen_files();
  return parts;
}

}  // namespace troupe
