// The program's log, on standard error.
#pragma once

#include <cstdint>
#include <string>

namespace troupe {

enum class LogFormat : std::uint8_t { text, json };

/// Lines are written by a thread of their own, so a blocked terminal or pipe stalls no request.
void start_logging(const std::string& level, LogFormat format);

/// Gives the log a moment to be written, then ends the process without running destructors.
[[noreturn]] void exit_now(int status);

}  // namespace troupe
