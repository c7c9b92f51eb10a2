// The flags of `vllm serve` that Troupe has no use for.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's.
class App;
}

namespace troupe {

/// vLLM takes --max_model_len for --max-model-len, and has short flags of several letters.
void respell_flags(std::span<char*> arguments);

/// Those that cannot change a result are noted in `ignored`. The others fail the parse.
/// One that cannot be honoured adds to `complaints`.
void add_vllm_flags(CLI::App& command, std::vector<std::string>& ignored,
                    std::vector<std::string>& complaints);

}  // namespace troupe
