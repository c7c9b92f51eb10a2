#include "actors/loading.hpp"

#include <algorithm>
#include <limits>
#include <random>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "actors/engine.hpp"
#include "actors/option_checks.hpp"
#include "core/error.hpp"
#include "core/version.hpp"
#include "metrics/loggers/built_in.hpp"
#include "model/generation_config.hpp"
#include "model/hub.hpp"
#include "model/text_file.hpp"
#include "text/tokenizer_config.hpp"
#include "text/tokenizer_files.hpp"

namespace troupe {
namespace {

std::shared_ptr<LoggerSet> make_loggers(const EngineOptions& options) {
  auto loggers = std::make_shared<LoggerSet>();
  if (!options.disable_log_stats) loggers->add(make_console_logger());
  if (!options.otlp_traces_endpoint.empty())
    loggers->add(make_trace_logger(options.otlp_traces_endpoint));
  for (const std::string& spec : options.stat_loggers) loggers->add(make_json_lines_logger(spec));
  return loggers;
}

/// As in vLLM, the flag's value is the template itself if it looks like one, else a file's name.
std::string read_template_option(const std::string& value) {
  std::error_code ignored;
  const bool is_literal =
      value.find_first_of("{\n") != std::string::npos && !std::filesystem::exists(value, ignored);
  return is_literal ? value : read_text_file(value);
}

struct TextParts {
  std::shared_ptr<const PromptEncoder> encoder;
  std::optional<TokenId> end_token;
};

TextParts load_text(const ModelFolder& folder, const std::string& template_option) {
  PromptEncoder encoder{read_tokenizer(
      folder.path().string(), [&](std::string_view name) { return folder.read_if_present(name); })};
  TokenizerConfig config =
      parse_tokenizer_config(folder.read_if_present("tokenizer_config.json").value_or(""),
                             folder.read_if_present("special_tokens_map.json").value_or(""));
  if (auto source = folder.read_if_present("chat_template.jinja"))
    config.chat_template = std::move(source);
  if (auto source = folder.read_if_present("additional_chat_templates/tool_use.jinja"))
    config.tool_template = std::move(source);
  if (!template_option.empty()) {
    config.chat_template = read_template_option(template_option);
    encoder.chat_template.emplace(*config.chat_template, config.special_tokens);
  } else if (config.chat_template) {
    try {
      encoder.chat_template.emplace(*config.chat_template, config.special_tokens,
                                    config.tool_template);
    } catch (const SetupError& error) {  // Completions work without it.
      encoder.why_no_template =
          fmt::format("this model's chat template cannot be used ({})", error.what());
      spdlog::warn("{}", encoder.why_no_template);
    }
  }
  const auto eos = config.special_tokens.find("eos_token");
  const auto end_token =
      eos == config.special_tokens.end() ? std::nullopt : encoder.tokenizer.find(eos->second);
  encoder.config = std::move(config);
  return {std::make_shared<const PromptEncoder>(std::move(encoder)), end_token};
}

SamplingRules load_defaults(const ModelFolder& model, const std::string& config_json,
                            const std::string& source) {
  const auto own = model.read_if_present("generation_config.json").value_or("");
  GenerationConfig config = parse_generation_config(own, config_json);
  SamplingRules defaults{.end_tokens = config.end_tokens};
  if (source == "vllm") return defaults;
  if (source != "auto")
    config =
        parse_generation_config(ModelFolder(source).read("generation_config.json"), config_json);
  defaults.temperature = config.temperature.value_or(defaults.temperature);
  defaults.top_p = config.top_p.value_or(defaults.top_p);
  defaults.top_k = config.top_k.value_or(defaults.top_k);
  defaults.min_p = config.min_p.value_or(defaults.min_p);
  defaults.repetition_penalty = config.repetition_penalty.value_or(defaults.repetition_penalty);
  return defaults;
}

int requested_length(const EngineOptions& options, const ModelConfig& config) {
  const int length = options.max_model_len.value_or(config.default_positions());
  if (!options.max_model_len && length < config.max_positions) {
    spdlog::info(
        "the context is {} tokens; --max-model-len allows up to {}, with LongRoPE's long "
        "factors for every request",
        length, config.max_positions);
  }
  if (length <= config.max_positions) return length;
  throw SetupError(fmt::format("--max-model-len {} is more than the model's context of {} tokens",
                               length, config.max_positions));
}

/// The context that is served: every sequence of this length fits the KV cache alone.
int fitted_length(const EngineOptions& options, int requested, int num_blocks) {
  const std::int64_t capacity = std::int64_t{num_blocks} * options.block_size;
  if (requested <= capacity) return requested;
  const std::string shortfall =
      fmt::format("the KV cache holds {} tokens, less than a context of {}", capacity, requested);
  if (options.max_model_len) {
    throw SetupError(
        shortfall +
        "; lower --max-model-len, or raise --kv-cache-memory-bytes or --num-gpu-blocks-override");
  }
  spdlog::warn("{}, so requests are limited to {} tokens; --kv-cache-memory-bytes makes it larger",
               shortfall, capacity);
  return static_cast<int>(capacity);
}

std::uint64_t random_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

std::vector<Ranks> load_replicas(Devices& devices, const ModelConfig& config, Weights& weights,
                                 RunnerOptions options) {
  std::vector<Ranks> replicas;
  for (auto& group : devices.replicas) {
    Ranks& ranks = replicas.emplace_back();
    for (auto& device : group) {
      options.shard = {static_cast<int>(ranks.size()), static_cast<int>(group.size())};
      ranks.push_back(std::make_shared<ModelRunner>(std::move(device), config, weights, options));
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
  Devices devices = source(options, config);
  const std::string description = devices.replicas[0][0]->description();
  const int budget = options.max_num_batched_tokens.value_or(devices.default_token_budget);
  // Every running choice must be able to decode in every step.
  const int num_slots = std::min(options.max_num_seqs, budget);
  const auto weights = options.load_format == "dummy"
                           ? make_random_weights(config, devices.weight_dtype)
                           : open_safetensors(folder, devices.weight_dtype);
  parts.replicas = load_replicas(devices, config, *weights,
                                 {.block_size = options.block_size,
                                  .max_rows = budget,
                                  .max_slots = num_slots,
                                  .max_positions = length,
                                  .num_tokens = parts.policy.num_tokens,
                                  .num_blocks = options.num_gpu_blocks_override,
                                  .kv_bytes = options.kv_cache_memory_bytes});
  const int num_blocks = fewest_blocks(parts.replicas);
  parts.policy.max_model_len = fitted_length(options, length, num_blocks);
  parts.scheduler = {.num_blocks = num_blocks,
                     .block_size = options.block_size,
                     .max_num_seqs = num_slots,
                     .max_num_batched_tokens = budget,
                     .max_steps_in_flight = devices.steps_in_flight,
                     .enable_prefix_caching = options.enable_prefix_caching,
                     .admission = options.admission_policy == "forecast"
                                      ? AdmissionPolicy::forecast
                                      : AdmissionPolicy::optimistic,
                     .hash_seed = random_seed()};
  if (options.max_queue_time) parts.scheduler.max_queue_time = bounded(*options.max_queue_time);
  parts.info = {
      .model_name = options.served_model_name.empty() ? options.model : options.served_model_name,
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
      .scheduling_policy = options.scheduling_policy};
}

}  // namespace

EngineParts load_engine_parts(const EngineOptions& options, const DeviceSource& source) {
  check_options(options);
  const auto loggers = make_loggers(options);  // A mistake in one shows before a long download.
  const ModelFolder folder = locate_model(
      options.model, {options.revision, options.download_dir, options.load_format != "dummy"});
  const std::string config_json = folder.read("config.json");
  const ModelConfig config = parse_model_config(config_json);
  const TextParts text = load_text(
      options.tokenizer.empty()
          ? folder
          : locate_model(options.tokenizer, {.cache_dir = options.download_dir, .weights = false}),
      options.chat_template);

  EngineParts parts{
      .encoder = text.encoder,
      .policy = {.limits = options.limits,
                 .num_tokens = std::min(text.encoder->tokenizer.size(), config.vocab_size),
                 .defaults = load_defaults(folder, config_json, options.generation_config)},
      .stats = {.legacy_metrics = options.legacy_metrics, .loggers = loggers},
      .queue = {.max_choices = options.max_num_queued_reqs,
                .max_prompt_tokens = options.max_num_queued_tokens,
                .allows_priority = options.scheduling_policy == "priority"},
      .step_timeout = bounded(options.step_timeout),
      .seed = options.seed.value_or(random_seed())};
  std::vector<TokenId>& end_tokens = parts.policy.defaults.end_tokens;
  if (text.end_token) end_tokens.push_back(*text.end_token);
  int& max_logprobs = parts.policy.limits.max_logprobs;
  if (max_logprobs < 0 || max_logprobs > parts.policy.num_tokens)
    max_logprobs = parts.policy.num_tokens;
  std::erase_if(end_tokens, [&](TokenId token) { return token >= parts.policy.num_tokens; });
  load_model(options, folder, config, source, parts);
  loggers->reopen_files();  // One may have been rotated while there was no engine to tell.
  return parts;
}

}  // namespace troupe
