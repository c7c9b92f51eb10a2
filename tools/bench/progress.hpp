// Says on standard error how far a benchmark has come.
#pragma once

#include <string_view>

namespace troupe::bench {

/// On a terminal, shows a line that the next one replaces. Elsewhere it does nothing.
void show_status(std::string_view line);

/// Shows a line that stays.
void show_line(std::string_view line);

}  // namespace troupe::bench
