#include "actors/setup/loading.hpp"

#include <algorithm>
#include <limits>
#include <random>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "actors/engine.hpp"
#include "actors/setup/fingerprint.hpp"
#include "actors/setup/first_costs.hpp"
#include "actors/setup/option_checks.hpp"
#include "actors/setup/stats_setup.hpp"
#include "actors/setup/work_estimate.hpp"
#include "core/error.hpp"
#include "core/kv/cache_layout.hpp"
#include "core/support/utf8.hpp"
#include "core/version.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/checkpoint/generation_config.hpp"
#include "model/checkpoint/text_file.hpp"
#include "model/checkpoint/weight_size.hpp"
#include "model/hub/download_progress.hpp"
#include "model/hub/hub.hpp"
#include "model/quantized/quantization.hpp"
#include "text/prompt_encoder.hpp"

namespace troupe {
namespace {

/// As in vLLM, the flag's value is the template itself if it looks like one, else a file's name.
std::string read_template_option(const std::string& value) {
  std::error_code ignored;
  const bool is_literal =
      value.find_first_of("{\n") != std::string::npos && !std::filesystem::exists(value, ignored);
  return is_literal ? value : read_text_file(value);
}

ModelFolder locate_checkpoint(const EngineOptions& options) {
  const std::string& format = options.load_format;
  ModelFolder folder = locate_model(
      options.model, {options.revision, options.download_dir, format != "dummy", format == "gguf"});
  if (format != "safetensors" || folder.packed() == nullptr) return folder;
  throw SetupError(fmt::format("--load-format is safetensors, but {} is GGUF; leave the flag out",
                               folder.path().string()));
}

std::shared_ptr<const PromptEncoder> load_encoder(const EngineOptions& options,
                                                  const ModelFolder& model,
                                                  Fingerprint& fingerprint) {
  const ModelFolder folder =
      options.tokenizer.empty()
          ? model
          : locate_model(options.tokenizer, {.cache_dir = options.download_dir, .weights = false});
  TemplateOptions templates{.max_nesting = options.limits.max_nesting};
  if (!options.chat_template.empty())
    templates.source = read_template_option(options.chat_template);
  if (templates.source) fingerprint.add("--chat-template", *templates.source);
  const auto read = [&](std::string_view name) {
    std::optional<std::string> text = folder.read_if_present(name);
    if (text) fingerprint.add(name, *text);
    return text;
  };
  auto encoder = std::make_shared<const PromptEncoder>(
      read_prompt_encoder(folder.path().string(), read, templates));
  if (encoder->config.chat_template && !encoder->chat_template)
    spdlog::warn("{}", encoder->why_no_template);
  if (encoder->chat_template && encoder->chat_template->picks_messages())
    spdlog::warn("the chat template does not write every message, so the model will not see some");
  return encoder;
}

void read_defaults(const std::string& generation_config_json, RequestPolicy& policy) {
  policy.defaults = parse_sampling_defaults(generation_config_json);
  const OutputDefaults output = parse_output_defaults(generation_config_json);
  policy.default_max_tokens = output.max_tokens;
  policy.skips_special_tokens = output.skip_special_tokens;
}

void load_sampling_defaults(const std::string& source, const std::string& own_json,
                            RequestPolicy& policy) {
  if (source == "vllm") return;
  if (source != "auto") {
    read_defaults(ModelFolder(source).read("generation_config.json"), policy);
    policy.max_output_tokens = policy.default_max_tokens;  // As in vLLM: the operator chose it.
    return;
  }
  try {
    read_defaults(own_json, policy);
  } catch (const SetupError& error) {
    throw SetupError(fmt::format(
        "{}; --generation-config vllm ignores the model's sampling defaults", error.what()));
  }
}

/// The end tokens are the model's own, wherever the other defaults come from.
void load_defaults(const ModelFolder& model, const std::string& config_json,
                   const std::string& source, RequestPolicy& policy) {
  const std::string own = model.read_if_present("generation_config.json").value_or("{}");
  std::vector<TokenId> end_tokens = parse_end_tokens(own, config_json);
  load_sampling_defaults(source, own, policy);
  policy.defaults.end_tokens = std::move(end_tokens);
  if (!policy.default_max_tokens) return;
  spdlog::info("max_new_tokens in generation_config.json limits {} to {} tokens",
               policy.max_output_tokens ? "every choice" : "a chat that has no max_tokens",
               *policy.default_max_tokens);
}

int requested_length(const EngineOptions& options, const ModelConfig& config) {
  const int length = options.max_model_len.value_or(config.default_positions());
  if (!options.max_model_len && length < config.max_positions) {
    spdlog::info(
        "the context is {} tokens; --max-model-len allows up to {}, with the long "
        "context's rope for every request",
        length, config.max_positions);
  }
  if (length <= config.max_positions) return length;
  throw SetupError(fmt::format("--max-model-len {} is more than the model's context of {} tokens",
                               length, config.max_positions));
}

/// The context that is served: every sequence of this length fits the KV cache alone.
int fitted_length(const EngineOptions& options, int requested, int num_blocks,
                  const CacheLayout& layout) {
  const int capacity = layout.longest_sequence(num_blocks, requested);
  if (capacity == requested) return requested;
  if (capacity == 0) {
    throw SetupError(fmt::format(
        "the KV cache has {} blocks, but one sequence needs {} for its recurrent state and {} for "
        "each {} tokens; raise {}",
        num_blocks, layout.shape().state_width, layout.shape().row_width, options.block_size,
        options.num_gpu_blocks_override ? "--num-gpu-blocks-override" : "--kv-cache-memory-bytes"));
  }
  const std::string shortfall =
      fmt::format("the KV cache holds {} tokens, less than a context of {}", capacity, requested);
  if (options.max_model_len) {
    throw SetupError(
        shortfall +
        "; lower --max-model-len, or raise --kv-cache-memory-bytes or --num-gpu-blocks-override");
  }
  spdlog::warn("{}, so requests are limited to {} tokens; --kv-cache-memory-bytes makes it larger",
               shortfall, capacity);
  return capacity;
}

SchedulingPolicy scheduling_policy_of(std::string_view name) {
  if (name == "fcfs") return SchedulingPolicy::fcfs;
  return name == "priority" ? SchedulingPolicy::priority : SchedulingPolicy::fair;
}

std::uint64_t random_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

Quantization find_quantization(const EngineOptions& options, const ModelFolder& folder) {
  if (options.quantization == "gguf" && folder.packed() == nullptr) {
    throw SetupError(
        "--quantization is gguf, but the model is not a GGUF file; leave the flag out, or name one "
        "as FILE.gguf or REPO:TYPE");
  }
  Quantization quantization =
      read_quantization(folder.read("config.json"), folder.read_if_present(modelopt_config_file));
  require_quantization_method(quantization, options.quantization);
  if (quantization.method.empty()) return quantization;
  spdlog::info("the checkpoint is quantized with {}{}", quantization.method,
               options.load_format == "dummy" ? ", but dummy weights are not" : "");
  return quantization;
}

std::unique_ptr<Weights> open_weights(const EngineOptions& options, const ModelFolder& folder,
                                      const ModelConfig& config, const Quantization& quantization,
                                      std::optional<DType> dtype) {
  if (options.load_format == "dummy") return make_random_weights(config, dtype);
  if (const PackedModel* packed = folder.packed()) return packed->open_weights(dtype);
  return open_quantized_safetensors(folder, quantization, config.dtype, dtype);
}

std::vector<Ranks> load_replicas(Devices& devices, const ModelConfig& config, Weights& weights,
                                 RunnerOptions options) {
  std::vector<Ranks> replicas;
  for (auto& group : devices.replicas) {
    Ranks& ranks = replicas.emplace_back();
    for (auto& device : group) {
      options.shard = {static_cast<int>(ranks.size()), static_cast<int>(group.size())};
      CountedWeights counted(weights, config);
      DownloadProgress progress(fmt::format("loading the weights of replica {}, rank {}",
                                            replicas.size() - 1, ranks.size()),
                                0, counted.total_bytes());
      counted.on_progress = [&](std::int64_t bytes) { progress.update(bytes); };
      ranks.push_back(std::make_shared<ModelRunner>(std::move(device), config, counted, options));
    }
  }
  return replicas;
}

/// A block's id names it on every rank, and any replica must be able to take any request.
int fewest_blocks(const std::vector<Ranks>& replicas) {
  int fewest = std::numeric_limits<int>::max();
  for (const Ranks& ranks : replicas) {
    for (const auto& runner : ranks) fewest = std::min(fewest, runner->num_blocks());
  }
  return fewest;
}

/// Loads the weights, and fills in all that depends on the devices.
void load_model(const EngineOptions& options, const ModelFolder& folder, const ModelConfig& config,
                const DeviceSource& source, EngineParts& parts) {
  const int length = requested_length(options, config);
  if (options.long_prefill_token_threshold > length) {
    throw SetupError(fmt::format(
        "--long-prefill-token-threshold must be at most the context of {} tokens, got {}", length,
        options.long_prefill_token_threshold));
  }
  const Quantization quantization = find_quantization(options, folder);
  ModelConfig checked = config;
  checked.may_be_quantized =
      !quantization.method.empty() || folder.packed() != nullptr || options.quantization == "int4";
  Devices devices = source(options, checked);
  const std::string description = devices.replicas[0][0]->description();
  const int budget = options.max_num_batched_tokens.value_or(devices.default_token_budget);
  // Every running choice must be able to decode in every step.
  const int num_slots = std::min(options.max_num_seqs > 0 ? options.max_num_seqs : 256, budget);
  const auto weights = open_weights(options, folder, config, quantization, devices.weight_dtype);
  const std::int64_t weight_bytes =
      least_weight_bytes(*weights, config, devices.weight_dtype, options.quantization);
  require_room_for_weights(devices, weight_bytes);
  parts.replicas = load_replicas(devices, config, *weights,
                                 {.block_size = options.block_size,
                                  .max_rows = budget,
                                  .max_slots = num_slots,
                                  .max_positions = length,
                                  .num_tokens = parts.policy.num_tokens,
                                  .num_blocks = options.num_gpu_blocks_override,
                                  .kv_bytes = options.kv_cache_memory_bytes});
  const int num_blocks = fewest_blocks(parts.replicas);
  parts.scheduler = {
      .num_blocks = num_blocks,
      .block_size = options.block_size,
      .max_num_seqs = num_slots,
      .max_num_batched_tokens = budget,
      .max_steps_in_flight = devices.steps_in_flight,
      .enable_prefix_caching = options.enable_prefix_caching,
      .admission = options.admission_policy == "forecast" ? AdmissionPolicy::forecast
                                                          : AdmissionPolicy::optimistic,
      .hash_seed = random_seed(),
      .long_prefill_token_threshold = options.long_prefill_token_threshold,
      .pacing = Pacing{},
      .cache_groups = parts.replicas[0][0]->cache_groups(),
      .policy = scheduling_policy_of(options.scheduling_policy),
      .kv_sample_share = options.kv_cache_metrics ? options.kv_cache_metrics_sample : 0};
  if (options.max_queue_time) parts.scheduler.max_queue_time = bounded(*options.max_queue_time);
  const CacheLayout layout(parts.scheduler);
  parts.policy.max_model_len = fitted_length(options, length, num_blocks, layout);
  parts.info = {// A folder's name may be any bytes, and this one goes into JSON and labels.
                .model_name = to_valid_utf8(
                    options.served_model_name.empty() ? options.model : options.served_model_name),
                .version = std::string(version()),
                .device = description,
                .tensor_parallel_size = options.tensor_parallel_size,
                .data_parallel_size = options.data_parallel_size,
                .max_model_len = parts.policy.max_model_len,
                .max_num_seqs = num_slots,
                .max_num_batched_tokens = budget,
                .block_size = options.block_size,
                .num_blocks = num_blocks,
                .kv_cache_dtype = devices.kv_cache_dtype,
                .enable_prefix_caching = options.enable_prefix_caching,
                .has_chat_template = parts.encoder->chat_template.has_value(),
                .objectives = {options.slo_ttft, options.slo_tpot},
                .num_gpu_blocks_override = options.num_gpu_blocks_override,
                .admission_policy = options.admission_policy,
                .scheduling_policy = options.scheduling_policy,
                .blocks_per_row = layout.blocks_per_row(parts.policy.max_model_len),
                .gpu_memory_utilization = options.gpu_memory_utilization,
                .kv_cache_memory_bytes = options.kv_cache_memory_bytes,
                .sliding_window = sliding_window_of(config)};
  if (options.enable_mfu_metrics) {
    parts.info.model_work = std::make_shared<const ModelWork>(
        estimate_work(config, work_sizes(options, config, devices, weight_bytes)));
  }
}

}  // namespace

EngineParts load_engine_parts(const EngineOptions& options, const DeviceSource& source) {
  check_options(options);
  const StatsOptions stats =
      make_stats_options(options);  // A mistake shows before a long download.
  const ModelFolder folder = locate_checkpoint(options);
  Fingerprint fingerprint;
  if (options.load_format != "dummy") fingerprint.add_weights(folder);
  const std::string config_json = folder.read("config.json");
  const ModelConfig config = parse_model_config(config_json);
  spdlog::info("the model's type is {}, and it has {} layers", config.family, config.num_layers);
  const auto encoder = load_encoder(options, folder, fingerprint);

  EngineParts parts{
      .encoder = encoder,
      .policy = {.limits = options.limits,
                 .num_tokens = std::min(encoder->tokenizer.size(), config.vocab_size)},
      .stats = stats,
      .queue = {.max_choices = options.max_num_queued_reqs,
                .max_prompt_tokens = options.max_num_queued_tokens,
                .allows_priority = options.scheduling_policy == "priority"},
      .step_timeout = bounded(options.step_timeout),
      .seed = options.seed.value_or(random_seed()),
      .max_working_bytes = options.max_working_bytes};
  load_defaults(folder, config_json, options.generation_config, parts.policy);
  std::vector<TokenId>& end_tokens = parts.policy.defaults.end_tokens;
  if (const auto token = encoder->end_token()) end_tokens.push_back(*token);
  int& max_logprobs = parts.policy.limits.max_logprobs;
  if (max_logprobs < 0 || max_logprobs > parts.policy.num_tokens)
    max_logprobs = parts.policy.num_tokens;
  parts.policy.limits.allows_all_logprobs = max_logprobs == parts.policy.num_tokens;
  std::erase_if(end_tokens, [&](TokenId token) { return token >= parts.policy.num_tokens; });
  load_model(options, folder, config, source, parts);
  fingerprint.add("config.json", config_json);
  fingerprint.add(modelopt_config_file, folder.read_if_present(modelopt_config_file).value_or(""));
  fingerprint.add_settings(options, parts.info, parts.policy,
                           options.max_model_len.value_or(config.default_positions()));
  parts.info.system_fingerprint = fingerprint.finish();
  if (parts.info.device.starts_with("cpu") && options.tensor_parallel_size == 1) {
    parts.info.first_costs =
        std::make_shared<const CostModel>(measure_first_costs(*parts.replicas[0][0]));
  }
  stats.loggers->reopen_files();  // One may have been rotated while there was no engine to tell.
  return parts;
}

}  // namespace troupe
