#include "actors/setup/text_setup.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "actors/setup/overrides.hpp"
#include "core/error.hpp"
#include "model/checkpoint/generation_config.hpp"
#include "model/checkpoint/text_file.hpp"
#include "model/hub/hub.hpp"

namespace troupe {
namespace {

constexpr std::string_view defaults_file = "generation_config.json";

/// As in vLLM, the flag's value is the template itself if it looks like one, else a file's name.
std::string read_template_option(const std::string& value) {
  std::error_code ignored;
  const bool is_literal =
      value.find_first_of("{\n") != std::string::npos && !std::filesystem::exists(value, ignored);
  return is_literal ? value : read_text_file(value);
}

std::string with_default_overrides(std::string json, const EngineOptions& options) {
  return with_overrides(std::move(json), defaults_file, options.override_generation_config,
                        "--override-generation-config");
}

void read_defaults(const std::string& generation_config_json, RequestPolicy& policy) {
  policy.defaults = parse_sampling_defaults(generation_config_json);
  const OutputDefaults output = parse_output_defaults(generation_config_json);
  policy.default_max_tokens = output.max_tokens;
  policy.skips_special_tokens = output.skip_special_tokens;
}

/// As in vLLM, a limit that the operator chose is a ceiling, and the model's own only a default.
void load_sampling_defaults(const EngineOptions& options, const std::string& own_json,
                            RequestPolicy& policy) {
  const std::string overrides = with_default_overrides("{}", options);
  try {
    read_defaults(overrides, policy);
  } catch (const SetupError& error) {
    throw SetupError(fmt::format("with --override-generation-config, {}", error.what()));
  }
  policy.max_output_tokens = policy.default_max_tokens;
  const std::string& source = options.generation_config;
  if (source == "vllm") return;
  if (source != "auto") {
    read_defaults(with_default_overrides(ModelFolder(source).read(defaults_file), options), policy);
    policy.max_output_tokens = policy.default_max_tokens;
    return;
  }
  try {
    read_defaults(with_default_overrides(own_json, options), policy);
  } catch (const SetupError& error) {
    throw SetupError(fmt::format(
        "{}; --generation-config vllm ignores the model's sampling defaults", error.what()));
  }
}

/// The end tokens are the model's own, wherever the other defaults come from.
void load_defaults(const EngineOptions& options, const Checkpoint& checkpoint,
                   RequestPolicy& policy) {
  const std::string own = checkpoint.folder.read_if_present(defaults_file).value_or("{}");
  load_sampling_defaults(options, own, policy);
  policy.defaults.end_tokens =
      parse_end_tokens(with_default_overrides(own, options), checkpoint.config_json);
  if (!policy.default_max_tokens) return;
  spdlog::info("max_new_tokens in generation_config.json limits {} to {} tokens",
               policy.max_output_tokens ? "every choice" : "a chat that has no max_tokens",
               *policy.default_max_tokens);
}

LogprobsMode logprobs_mode_of(std::string_view name) {
  if (name == "raw_logits") return LogprobsMode::raw_logits;
  if (name == "processed_logits") return LogprobsMode::processed_logits;
  if (name == "processed_logprobs") return LogprobsMode::processed_logprobs;
  return LogprobsMode::raw_logprobs;
}

}  // namespace

std::shared_ptr<const PromptEncoder> load_encoder(const EngineOptions& options,
                                                  const ModelFolder& model,
                                                  Fingerprint& fingerprint) {
  const ModelFolder folder =
      options.tokenizer.empty()
          ? model
          : locate_model(
                options.tokenizer,
                {.cache_dir = options.download_dir, .weights = false, .token = options.hf_token});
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

RequestPolicy load_policy(const EngineOptions& options, const Checkpoint& checkpoint,
                          const PromptEncoder& encoder) {
  RequestPolicy policy{
      .limits = options.limits,
      .num_tokens = std::min(encoder.tokenizer.size(), checkpoint.config.vocab_size)};
  if (!checkpoint.config.pooler) load_defaults(options, checkpoint, policy);
  policy.defaults.logprobs_mode = logprobs_mode_of(options.logprobs_mode);
  std::vector<TokenId>& end_tokens = policy.defaults.end_tokens;
  if (const auto token = encoder.end_token()) end_tokens.push_back(*token);
  std::erase_if(end_tokens, [&](TokenId token) { return token >= policy.num_tokens; });
  int& max_logprobs = policy.limits.max_logprobs;
  if (max_logprobs < 0 || max_logprobs > policy.num_tokens) max_logprobs = policy.num_tokens;
  policy.limits.allows_all_logprobs = max_logprobs == policy.num_tokens;
  return policy;
}

}  // namespace troupe
