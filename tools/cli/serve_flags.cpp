#include "tools/cli/serve_flags.hpp"

#include <cstdlib>

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include "actors/setup/option_checks.hpp"
#include "cpu/runtime/host_limits.hpp"
#include "tools/cli/config_flag.hpp"
#include "tools/cli/memory_defaults.hpp"
#include "tools/cli/serve_sections.hpp"
#include "tools/cli/tenants_file.hpp"
#include "tools/cli/vllm_flags.hpp"

namespace troupe {
namespace {

/// CLI11 takes whatever follows for a value, so `--api-key $UNSET --enforce-eager` would set a key.
void refuse_flags_as_values(const CLI::App& command) {
  for (const CLI::Option* option : command.parse_order()) {
    for (const std::string& value : option->results()) {
      const std::string name = value.substr(0, value.find('='));
      if (!name.starts_with("--") || command.get_option_no_throw(name) == nullptr) continue;
      throw CLI::ValidationError(
          fmt::format("--{} needs a value, but {} follows it", option->get_lnames().front(), name));
    }
  }
}

void fit_defaults_to_memory(const CLI::App& command, ServeOptions& options) {
  const std::optional<std::int64_t> free_bytes = cpu::available_memory_bytes();
  const auto fit = [&](const char* flag, std::int64_t& limit_bytes) {
    if (free_bytes && command.count(flag) == 0)
      limit_bytes = fit_to_memory(limit_bytes, *free_bytes);
  };
  fit("--max-buffered-bytes", options.http.max_buffered_bytes);
  fit("--max-working-bytes", options.engine.max_working_bytes);
}

/// What the flags leave for the end of parsing.
struct Leftovers {
  std::vector<std::string> complaints;
  std::string structured_outputs_config;
};

/// vLLM picks among engines for grammars, and Troupe has one.
void apply_structured_outputs_config(CLI::App& command, Leftovers& leftovers,
                                     ServeOptions& options) {
  if (leftovers.structured_outputs_config.empty()) return;
  const boost::json::value config = parse_json(leftovers.structured_outputs_config);
  for (const auto& [key, value] : config.get_object()) {
    const std::string name = "--structured-outputs-config." + std::string(key);
    if (key == "backend" || value == false || value == "") {
      options.ignored_flags.push_back(name);
    } else if (key == "reasoning_parser" && value.is_string()) {
      command.get_option("--reasoning-parser")
          ->add_result(std::string(value.get_string()))
          ->run_callback();
    } else {
      leftovers.complaints.push_back(name + " is not supported");
    }
  }
}

/// It names no value of an unknown flag, since that may be a secret.
void refuse_unsupported(const CLI::App& command, std::vector<std::string> complaints) {
  std::vector<std::string> extras;
  for (bool follows_flag = false; const std::string& extra : command.remaining()) {
    const bool is_flag = extra.starts_with('-');
    if (extra != "--" && (is_flag || !follows_flag))
      extras.push_back(extra.substr(0, extra.find('=')));
    follows_flag = follows_flag || (is_flag && extra != "--");
  }
  if (!extras.empty()) {
    complaints.push_back(fmt::format(
        "troupe {} does not take {}; it takes one model, and the flags that --help lists",
        command.get_name(), fmt::join(extras, ", ")));
  }
  if (!complaints.empty()) throw CLI::ValidationError(fmt::to_string(fmt::join(complaints, "\n")));
}

bool is_set_in_environment(const char* name) {
  const char* given = std::getenv(name);
  const std::string value = CLI::detail::to_lower(given != nullptr ? given : "");
  return value == "1" || value == "true";
}

/// A switch on the command line wins over vLLM's variable.
void apply_environment(const CLI::App& command, ApiOptions& api) {
  if (command.count("--enable-control-routes") == 0)
    api.control_routes = is_set_in_environment("VLLM_SERVER_DEV_MODE");
  if (command.count("--allow-runtime-lora-updating") == 0)
    api.updates_adapters = is_set_in_environment("VLLM_ALLOW_RUNTIME_LORA_UPDATING");
}

/// What CLI11 cannot check flag by flag.
void finish_parsing(CLI::App& command, Leftovers& leftovers, ServeOptions& options) {
  refuse_flags_as_values(command);
  apply_structured_outputs_config(command, leftovers, options);
  refuse_unsupported(command, leftovers.complaints);
  apply_environment(command, options.api);
  if (options.engine.max_model_len == -1) options.engine.max_model_len.reset();
  fit_defaults_to_memory(command, options);
  std::erase(options.api.cors.allowed_origins, std::string());
  const char* key = std::getenv("VLLM_API_KEY");
  if (options.api_keys.empty() && key != nullptr && *key != '\0') options.api_keys = {key};
  try {
    check_options(options.engine);
    options.api.tenants->replace(read_tenants(options.tenants_file, options.api_keys));
  } catch (const SetupError& error) {
    throw CLI::ValidationError(error.what());
  }
}

}  // namespace

void add_serve_flags(CLI::App& command, ServeOptions& options) {
  command.option_defaults()->take_last();
  command.allow_extras();
  command.footer(
      "Examples:\n"
      "  troupe serve HuggingFaceTB/SmolLM2-135M-Instruct\n"
      "  troupe serve ./my-model --host 0.0.0.0 --api-key KEY --max-model-len 8K\n\n"
      "Flags have vLLM's names, with dashes or underscores. Counts of tokens and bytes\n"
      "take a suffix: 4k is 4,000 and 4K is 4,096; likewise m, M, g and G.");
  const auto leftovers = std::make_shared<Leftovers>();
  command.callback([&command, &options, leftovers, apply_config = add_config_flag(command)] {
    apply_config();
    finish_parsing(command, *leftovers, options);
  });
  add_model_flags({command, "Model"}, options);
  add_server_flags({command, "Server"}, options);
  add_chat_flags({command, "Tools and reasoning"}, options.api.chat_flags);
  add_reply_flags({command, "Replies"}, options.api);
  add_engine_flags({command, "Engine"}, options.engine);
  add_speculation_flags({command, "Speculation"}, options.engine);
  add_adapter_flags({command, "LoRA"}, options);
  add_metrics_flags({command, "Metrics"}, options);
  add_limit_flags({command, "Limits"}, options);
  add_vllm_flags(command, options.ignored_flags, leftovers->complaints);
  Section(command, "")
      .object("--structured-outputs-config", leftovers->structured_outputs_config, "");
}

}  // namespace troupe
