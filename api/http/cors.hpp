// Which pages on other origins a browser may let call this server.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/http/exchange.hpp"

namespace troupe {

struct CorsOptions {
  std::vector<std::string> allowed_origins;  ///< Such as "https://example.com", or "*" for any.
  bool allow_credentials = false;
};

/// Whether `origin` is that of a web page which is neither allowed nor served by this machine.
/// Programs send none, and editors and browser extensions have schemes of their own.
bool is_foreign_page(const CorsOptions& options, std::string_view origin);

/// Adds the headers that the request's origin is due.
void add_cors_headers(const CorsOptions& options, Exchange& exchange);

/// Answers the request if it is a preflight, and says whether it was.
bool answer_preflight(const CorsOptions& options, Exchange& exchange);

}  // namespace troupe
