#include "actors/setup/adapters.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/json_fields.hpp"
#include "model/hub/hub_adapter.hpp"
#include "model/lora/peft_folder.hpp"

namespace troupe {
namespace {

constexpr int most_loras = 1024;
/// A GPU sets memory aside for every slot at this rank, unless it is told or shown a greater one.
constexpr int least_default_gpu_rank = 16;

struct NamedAdapter {
  std::string name;
  std::string path;
};

NamedAdapter parse_lora_module(const std::string& text) {
  NamedAdapter named;
  if (text.starts_with('{')) {
    const JsonFields fields(text, "--lora-modules");
    named = {fields.text("name").value_or(""), fields.text("path").value_or("")};
  } else if (const std::size_t equals = text.find('='); equals != std::string::npos) {
    named = {text.substr(0, equals), text.substr(equals + 1)};
  }
  if (!named.name.empty() && !named.path.empty()) return named;
  throw SetupError(fmt::format(
      R"(--lora-modules has {}, but each must be NAME=PATH or {{"name": ..., "path": ...}})",
      quote(text)));
}

HubOptions adapter_hub(const EngineOptions& options) {
  return {.cache_dir = options.download_dir, .token = options.hf_token};
}

PeftConfig config_of(const NamedAdapter& named, const EngineOptions& options) try {
  return read_peft_config(locate_adapter(named.path, adapter_hub(options)));
} catch (const SetupError& error) {
  throw SetupError(fmt::format("cannot load the adapter {}: {}", quote(named.name), error.what()));
}

std::string idle_module_of(const ModelConfig& config) {
  const std::string name(config.names.classifier_input);
  const bool is_run =
      config.pooler && std::ranges::count(config.pooler->head, name, &HeadLayer::name) > 0;
  return is_run ? "" : name;
}

void require_from_one_to(std::string_view flag, int value, int most) {
  if (value >= 1 && value <= most) return;
  throw SetupError(fmt::format("{} is {}, but it must be from 1 to {}", flag, value, most));
}

}  // namespace

void check_adapter_options(const EngineOptions& options) {
  require_from_one_to("--max-loras", options.max_loras, most_loras);
  require_from_one_to("--max-lora-rank", options.max_lora_rank.value_or(1), greatest_lora_rank);
  if (!options.enable_lora && !options.lora_modules.empty())
    throw SetupError("--lora-modules needs --enable-lora");
  std::set<std::string> names;
  for (const std::string& text : options.lora_modules) {
    const NamedAdapter named = parse_lora_module(text);
    if (!names.insert(named.name).second)
      throw SetupError(fmt::format("--lora-modules has the name {} twice", quote(named.name)));
    config_of(named, options);
  }
}

void require_adapters_apart(const EngineOptions& options,
                            const std::vector<std::string>& model_names) {
  for (const std::string& text : options.lora_modules) {
    const std::string name = parse_lora_module(text).name;
    if (std::ranges::count(model_names, name) > 0)
      throw SetupError(fmt::format("--lora-modules: {} is the base model's name", quote(name)));
  }
}

SlotOptions slot_options(const EngineOptions& options, bool is_cpu) {
  if (!options.enable_lora) return {};
  SlotOptions slots{options.max_loras, options.max_lora_rank.value_or(greatest_lora_rank),
                    options.lora_target_modules};
  if (is_cpu || options.max_lora_rank) return slots;
  slots.max_rank = least_default_gpu_rank;
  for (const std::string& text : options.lora_modules) {
    slots.max_rank =
        std::max(slots.max_rank, config_of(parse_lora_module(text), options).max_rank());
  }
  return slots;
}

std::shared_ptr<AdapterRegistry> load_adapters(const EngineOptions& options,
                                               const ModelConfig& config, const SlotOptions& slots,
                                               const std::vector<AdaptableMatrix>& matrices,
                                               const std::string& model_name) try {
  if (!options.enable_lora) return nullptr;
  AdapterTargets targets{.roots = config.names.roots,
                         .max_rank = slots.max_rank,
                         .is_restricted = !slots.targets.empty(),
                         .idle_module = idle_module_of(config)};
  for (const AdaptableMatrix& matrix : matrices) {
    for (const AdaptablePiece& piece : matrix.pieces)
      targets.modules[piece.origin.module] = {piece.origin.outputs, piece.origin.inputs};
  }
  auto registry =
      std::make_shared<AdapterRegistry>(std::move(targets), model_name, adapter_hub(options));
  for (const std::string& text : options.lora_modules) {
    const auto [name, path] = parse_lora_module(text);
    registry->load(name, path, /*replaces=*/false);
  }
  return registry;
} catch (const RequestError& error) {
  throw SetupError(fmt::format("--lora-modules: {}", error.what()));
}

}  // namespace troupe
