#include "actors/setup/dry_run.hpp"

#include <filesystem>

#include <spdlog/spdlog.h>

#include "actors/kv_events/config.hpp"
#include "actors/setup/adapters.hpp"
#include "actors/setup/drafting.hpp"
#include "actors/setup/option_checks.hpp"
#include "actors/setup/runners.hpp"
#include "actors/setup/sizing.hpp"
#include "actors/setup/stats_setup.hpp"
#include "actors/setup/text_setup.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/hub/hub_names.hpp"
#include "model/layers/cache_plan.hpp"

namespace troupe {
namespace {

/// Only a logger that is sure to be refused is made.
void check_stats(EngineOptions options) {
  std::erase_if(options.stat_loggers, [](const std::string& spec) {
    return !spec.ends_with(':') && (spec.starts_with("jsonl:") || spec.starts_with("exec:"));
  });
  options.disable_log_stats = true;
  make_stats_options(options).loggers->stop();
}

bool is_local(const std::string& name) {
  std::error_code ignored;
  return std::filesystem::exists(name, ignored);
}

/// To find an adapter on the hub is to download its weights.
void check_local_adapters(EngineOptions options) {
  std::erase_if(options.lora_modules, [&](const std::string& module) {
    const std::string path = module.substr(module.find('=') + 1);
    return options.enable_lora &&
           (module.starts_with('{') || (is_repository_name(path) && !is_local(path)));
  });
  check_adapter_options(options);
}

bool names_gguf_on_hub(const EngineOptions& options) {
  const std::size_t colon = options.model.rfind(':');
  return (colon != std::string::npos || options.load_format == "gguf") &&
         !is_local(options.model) && !is_local(options.model.substr(0, colon));
}

}  // namespace

void check_engine_setup(const EngineOptions& options) {
  check_options(options);
  check_stats(options);
  check_local_adapters(options);
  parse_kv_events_config(options.kv_events_config);
  if (names_gguf_on_hub(options)) {
    return spdlog::warn("the model is not checked, since a GGUF file holds its own config");
  }
  const bool has_weights = is_local(options.model) && options.load_format != "dummy";
  const Checkpoint checkpoint = read_checkpoint(options, locate_checkpoint(options, has_weights));
  if (has_weights && checkpoint.folder.packed() == nullptr) find_weight_files(checkpoint.folder);
  Fingerprint unused;
  const auto encoder = load_encoder(options, checkpoint.folder, unused);
  const RequestPolicy policy = load_policy(options, checkpoint, *encoder);
  const int length = requested_length(options, checkpoint.config);
  const Devices devices = open_devices(options, checkpoint, make_devices);
  size_runners(options, checkpoint.config, devices, length, policy.num_tokens);
  const Device& device = *devices.replicas[0][0];
  const bool is_on_cpu = device.description().starts_with("cpu");
  check_drafting(options,
                 {checkpoint.config, encoder->tokenizer, length, is_on_cpu, devices.weight_dtype});
  const CachePlan cache = plan_cache(checkpoint.config, {0, options.tensor_parallel_size},
                                     {options.block_size, length, device.kv_dtype()});
  for (const KvLayer& layer : cache.shape.kv_layers) device.require_support(layer.shape);
}

}  // namespace troupe
