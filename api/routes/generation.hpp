// Carries one generation request from its connection to the engine, and its outputs back.
#pragma once

#include <memory>
#include <string_view>

#include "api/dialect/dialect.hpp"
#include "api/routes/routes.hpp"

namespace troupe {

Serving serving_for(const Call& call, ToolParse::Api api);

/// Returns at once. The request is cancelled if the client leaves. Throws RequestError.
void generate(const Call& call, const Dialect& dialect);

/// The same, for a request that has been read.
void generate(Engine& engine, const Dialect& dialect, Generation parsed,
              const std::shared_ptr<Exchange>& exchange, std::string_view route);

}  // namespace troupe
