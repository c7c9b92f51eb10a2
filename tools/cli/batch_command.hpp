// `troupe run-batch`, which loads a model and answers a file of requests.
#pragma once

#include <functional>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's.
class App;
}

namespace troupe {

/// Returns what to call once `command` is parsed. That ends the process, or throws.
std::function<int()> add_batch_command(CLI::App& command);

}  // namespace troupe
