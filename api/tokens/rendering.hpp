// Writes a request of any dialect as a body for /inference/v1/generate.
#pragma once

#include <cstddef>

#include <boost/json/fwd.hpp>

#include "core/request.hpp"

namespace troupe::tokens {

/// For one of its prompts, which must be tokens by now. What the request leaves unset stays so. A
/// constraint that depends on a chat's tools or reasoning has no such form, and is left out.
boost::json::object render(const Request& request, std::size_t prompt);
/// Only its `sampling_params`.
boost::json::object render_sampling(const Request& request);

}  // namespace troupe::tokens
