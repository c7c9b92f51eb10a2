// The sections of `troupe serve --help`. Each is in a `*_flags.cpp` file of its own.
#pragma once

#include "tools/cli/flag_section.hpp"
#include "tools/cli/serve.hpp"

namespace troupe {

void add_model_flags(Section section, ServeOptions& options);
void add_server_flags(Section section, ServeOptions& options);
void add_chat_flags(Section section, ChatFlags& chat);
void add_reply_flags(Section section, ApiOptions& api);
void add_engine_flags(Section section, EngineOptions& engine);
void add_adapter_flags(Section section, ServeOptions& options);
void add_speculation_flags(Section section, EngineOptions& engine);
void add_metrics_flags(Section section, ServeOptions& options);
void add_limit_flags(Section section, ServeOptions& options);

}  // namespace troupe
