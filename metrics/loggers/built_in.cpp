#include "metrics/loggers/built_in.hpp"

#include <cstdlib>

#include <spdlog/spdlog.h>

#include "core/support/json.hpp"
#include "metrics/loggers/command_output.hpp"
#include "metrics/loggers/console_logger.hpp"
#include "metrics/loggers/file_output.hpp"
#include "metrics/loggers/json_lines_logger.hpp"
#include "metrics/loggers/otlp_client.hpp"
#include "metrics/loggers/trace_logger.hpp"

namespace troupe {
namespace {

LoggerSetup make_file_logger(const std::string& path) {
  const auto file = std::make_shared<FileOutput>(path);
  return {.name = "jsonl",
          .logger = std::make_shared<JsonLinesLogger>(file),
          // Weak, so that the file closes with its logger.
          .on_reopen = [weak = std::weak_ptr(file)] {
            if (const auto open = weak.lock()) open->request_reopen();
          }};
}

LoggerSetup make_command_logger(const std::string& command) {
  const auto output = std::make_shared<CommandOutput>(command);
  return {.name = "exec",
          .logger = std::make_shared<JsonLinesLogger>(output),
          .on_abandoned = [process = output->process()] { process->terminate(); }};
}

std::string environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

}  // namespace

LoggerSetup make_console_logger() {
  const auto clock = [] { return std::chrono::steady_clock::now(); };
  const auto print = [](const std::string& line) { spdlog::info("{}", line); };
  return {.name = "console", .logger = std::make_shared<ConsoleLogger>(clock, print)};
}

LoggerSetup make_json_lines_logger(const std::string& spec) {
  const std::string target = spec.substr(spec.find(':') + 1);
  try {
    if (spec.starts_with("jsonl:") && !target.empty()) return make_file_logger(target);
    if (spec.starts_with("exec:") && !target.empty()) return make_command_logger(target);
  } catch (const std::system_error& error) {
    throw SetupError(std::string("--stat-logger: ") + error.what());
  }
  throw SetupError("--stat-logger must be jsonl:PATH or exec:COMMAND, got " + quote(spec));
}

LoggerSetup make_trace_logger(const std::string& endpoint) {
  const OtlpSettings settings = read_otlp_settings(endpoint, environment_variable);
  for (const std::string& warning : settings.warnings) spdlog::warn("{}", warning);
  LoggerSetup setup{.name = "otlp", .requests_only = true};
  if (settings.is_disabled) {
    spdlog::info("no traces are sent, since OTEL_SDK_DISABLED is true");
    setup.logger = std::make_shared<StatLogger>();
    return setup;
  }
  setup.sampler = settings.spans.sampler;
  const auto client = std::make_shared<OtlpClient>(settings.collector);
  setup.logger = std::make_shared<TraceLogger>(
      settings.spans, [client](const std::string& message) { return client->post(message); });
  setup.on_abandoned = [weak = std::weak_ptr(client)] {
    if (const auto busy = weak.lock()) busy->give_up();
  };
  if (settings.export_interval) setup.wake_interval = *settings.export_interval;
  return setup;
}

}  // namespace troupe
