// The flags of `troupe bench`.
#pragma once

#include <functional>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's.
class App;
}

namespace troupe::bench {

/// Returns what to call once `command` is parsed. That does what it says, and gives the exit
/// status.
std::function<int()> add_bench_flags(CLI::App& command);

}  // namespace troupe::bench
