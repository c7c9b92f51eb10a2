// --config, which takes flags from a YAML file.
#pragma once

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's.
class App;
}

namespace troupe {

/// Call it before adding the flags that the file may set. The command line wins over the file.
void add_config_flag(CLI::App& command);

}  // namespace troupe
