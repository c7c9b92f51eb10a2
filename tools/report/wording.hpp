// Writes numbers, tables and users' text for a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/time.hpp"

namespace troupe::report {

/// Spells out what a terminal would act on, such as `\u001b`, and cuts a long text short.
std::string printable(std::string_view text);

std::string count_text(std::int64_t count);                      ///< 12,345
std::string counted(std::int64_t count, std::string_view noun);  ///< 1 request, 2 requests
std::string time_text(Duration time);                            ///< 3.21 ms, 45.6 s
std::string share_text(double part, double whole);               ///< 12.5%
std::string date_text(double unix_time);                         ///< 2026-12-25 19:57:04 UTC

}  // namespace troupe::report
