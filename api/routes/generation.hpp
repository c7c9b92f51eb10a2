// Carries one generation request from its connection to the engine, and its outputs back.
#pragma once

#include <memory>
#include <string_view>

#include "actors/engine.hpp"
#include "api/http/exchange.hpp"
#include "api/openai/request_parsing.hpp"

namespace troupe {

/// Returns at once. The request is cancelled if the client leaves. Throws RequestError.
void generate(Engine& engine, GenerationRequest parsed, const std::shared_ptr<Exchange>& exchange,
              std::string_view route);

}  // namespace troupe
