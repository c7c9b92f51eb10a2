// --config, which takes flags from a YAML file.
#pragma once

#include <functional>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's.
class App;
}

namespace troupe {

/// Call what it returns once the command line, which wins over the file, has been parsed.
std::function<void()> add_config_flag(CLI::App& command);

}  // namespace troupe
