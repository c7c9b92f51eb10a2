#include "tools/bench/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace troupe::bench {

void show_status(std::string_view line) {
  // Wrapping is off meanwhile, since a line that wraps cannot be replaced.
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\x1b[?7l\x1b[K{}\r\x1b[?7h", line);
}

void show_line(std::string_view line) {
  show_status("");
  fmt::print(stderr, "{}\n", line);
}

}  // namespace troupe::bench
