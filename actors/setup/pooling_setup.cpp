#include "actors/setup/pooling_setup.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/checkpoint/file.hpp"
#include "model/pooling/pooling.hpp"

namespace troupe {
namespace {

std::string describe_pooler(const PoolerSpec& spec) {
  constexpr std::array summaries{"its first token", "its last token", "the mean of its tokens"};
  constexpr std::array finishes{"as they are", "normalized", "through a sigmoid",
                                "through a softmax"};
  const std::string source =
      is_by_token(spec.tasks.front())
          ? "each token"
          : fmt::format("each prompt, from {}", summaries.at(static_cast<int>(spec.summary)));
  return fmt::format("{} {} for {}, {}", spec.dimensions.value_or(spec.width),
                     spec.labels.empty() ? "dimensions" : "class score(s)", source,
                     finishes.at(spec.finishes ? static_cast<int>(spec.finish) : 0));
}

void log_default_prompt(const TokenizerConfig& config) {
  const auto found = config.task_prompts.find("");
  if (found == config.task_prompts.end() || found->second.empty()) return;
  spdlog::info("the model's default prompt, {}, goes in front of a text that has no prompt_name",
               quote(found->second));
}

void add_head(const PoolerSpec& spec, Fingerprint& fingerprint) {
  for (const HeadLayer& layer : spec.head) {
    fingerprint.add("head layer",
                    fmt::format("{} {} {} {}", layer.outputs, layer.has_bias,
                                static_cast<int>(layer.activation), fmt::join(layer.tokens, " ")));
    const std::filesystem::path path = std::filesystem::path(layer.name) / single_weights_file;
    if (layer.place != HeadLayer::Place::folder || !exists(path)) continue;
    const File file(path, File::Mode::read);
    std::string bytes(file.size(), '\0');
    file.read_at(0, std::as_writable_bytes(std::span(bytes)));
    fingerprint.add("head weights", bytes);
  }
}

}  // namespace

ModelConfig read_model_config(const EngineOptions& options, const ModelFolder& folder,
                              const std::string& config_json) {
  ModelConfig config = read_served_config(
      folder, config_json,
      parse_pooler_flags(options.runner, options.convert, options.pooler_config));
  if (!config.pooler || options.load_format != "dummy") return config;
  // Made-up weights have any tensor that is asked for, and a Dense module's were not downloaded.
  for (HeadLayer& layer : config.pooler->head) {
    if (layer.place == HeadLayer::Place::folder) layer.place = HeadLayer::Place::top;
  }
  return config;
}

int token_budget(const EngineOptions& options, const ModelConfig& config, int length,
                 int device_default) {
  if (!reads_prompts_whole(config)) return options.max_num_batched_tokens.value_or(device_default);
  const int budget = options.max_num_batched_tokens.value_or(std::max(length, device_default));
  if (budget >= length) return budget;
  throw SetupError(fmt::format(
      "--max-num-batched-tokens is {}, but this model reads a prompt in one step, and its context "
      "is {} tokens; raise it, or lower --max-model-len",
      budget, length));
}

void add_pooling(const ModelConfig& config, EngineParts& parts, Fingerprint& fingerprint) {
  if (!config.pooler) return;
  const PoolerSpec& spec = *config.pooler;
  const std::string description = describe_pooler(spec);
  spdlog::info("the model does not generate: it gives {}", description);
  if (parts.encoder && spec.labels.empty()) log_default_prompt(parts.encoder->config);
  parts.policy.pooling = parts.info.pooling = PoolingOffer{
      spec.tasks, spec.width, spec.labels, spec.is_matryoshka, spec.matryoshka_dimensions};
  if (reads_prompts_whole(config)) {
    parts.scheduler.reads_prompts_whole = true;
    parts.scheduler.enable_prefix_caching = parts.info.enable_prefix_caching = false;
  }
  fingerprint.add("pooler",
                  fmt::format("{} {} {}", description, spec.logit_mean, spec.logit_sigma));
  add_head(spec, fingerprint);
}

}  // namespace troupe
