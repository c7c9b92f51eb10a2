// `troupe serve`: the server's life, from binding its port to shutting down.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "actors/engine_options.hpp"
#include "api/http/http_server.hpp"
#include "api/routes/routes.hpp"
#include "tools/cli/logging.hpp"

namespace troupe {

struct ServeOptions {
  EngineOptions engine;
  HttpOptions http;
  ApiOptions api;
  std::vector<std::string> api_keys;
  std::string tenants_file;
  Duration shutdown_timeout = std::chrono::seconds(30);
  bool dry_run = false;
  bool exit_on_stdin_close = false;
  std::string log_level = "info";
  LogFormat log_format = LogFormat::text;
  std::vector<std::string> ignored_flags;  ///< vLLM's, which mean nothing here.
};

/// Fills in the options that follow from others, and logs the flags that have no effect.
void settle_options(ServeOptions& options);

/// Serves until a signal or a failure, then ends the process. Throws SetupError.
[[noreturn]] void serve(ServeOptions options);

}  // namespace troupe
