// `troupe chat` and `troupe complete`, which talk to a running server from a terminal.
#pragma once

#include <functional>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's.
class App;
}

namespace troupe {

/// Each returns what to call once `command` is parsed. That gives the exit status.
std::function<int()> add_chat_command(CLI::App& command);
std::function<int()> add_complete_command(CLI::App& command);

}  // namespace troupe
