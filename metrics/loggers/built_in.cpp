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

std::string variable_or(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::vector<std::string> otlp_headers() {
  for (const char* name : {"OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"}) {
    const std::string list = variable_or(name, "");
    if (!list.empty()) return parse_otlp_headers(list, name);
  }
  return {};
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
  const auto client = std::make_shared<OtlpClient>(otlp_traces_url(endpoint), otlp_headers());
  const auto send = [client](const std::string& message) { client->post(message); };
  return {.name = "otlp",
          .logger = std::make_shared<TraceLogger>(variable_or("OTEL_SERVICE_NAME", "troupe"), send),
          .requests_only = true};
}

}  // namespace troupe
