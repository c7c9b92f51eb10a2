// Makes the stat loggers that flags choose. Each function throws SetupError.
#pragma once

#include <string>

#include "metrics/loggers/logger_setup.hpp"

namespace troupe {

LoggerSetup make_console_logger();

/// `spec` is jsonl:PATH or exec:COMMAND. Opens the file, or starts the command.
LoggerSetup make_json_lines_logger(const std::string& spec);

/// Takes its other settings from OpenTelemetry's environment variables.
LoggerSetup make_trace_logger(const std::string& endpoint);

}  // namespace troupe
