#include "tools/cli/serve_flags.hpp"

#include <cstdlib>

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

/// What CLI11 cannot check flag by flag.
void finish_parsing(const CLI::App& command, ServeOptions& options) {
  refuse_flags_as_values(command);
  for (const std::string& extra : command.remaining()) {
    if (extra == "--") continue;
    throw CLI::ValidationError(fmt::format(
        "troupe serve does not take {}; it takes one model, and the flags that --help lists",
        extra.substr(0, extra.find('='))));
  }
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
  command.callback([&command, &options, apply_config = add_config_flag(command)] {
    apply_config();
    finish_parsing(command, options);
  });
  add_model_flags({command, "Model"}, options);
  add_server_flags({command, "Server"}, options);
  add_chat_flags({command, "Tools and reasoning"}, options.api.chat_flags);
  add_reply_flags({command, "Replies"}, options.api);
  add_engine_flags({command, "Engine"}, options.engine);
  add_metrics_flags({command, "Metrics"}, options);
  add_limit_flags({command, "Limits"}, options);
  add_vllm_flags(command, options.ignored_flags);
}

}  // namespace troupe
