// Which pages on other origins a browser may let call this server.
#pragma once

#include <string>
#include <vector>

#include "api/http/exchange.hpp"

namespace troupe {

struct CorsOptions {
  std::vector<std::string> allowed_origins;  ///< Such as "https://example.com", or "*" for any.
  bool allow_credentials = false;
};

/// Adds the headers that the request's origin is due, and answers it if it is a preflight.
/// Returns whether it has answered.
bool apply_cors(const CorsOptions& options, Exchange& exchange);

}  // namespace troupe
