// The flags of `troupe serve`.
#pragma once

#include "tools/cli/serve.hpp"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's.
class App;
}

namespace troupe {

/// `options` is filled in when the command is parsed.
void add_serve_flags(CLI::App& command, ServeOptions& options);

}  // namespace troupe
