// OpenAI's Responses API.
#pragma once

#include "api/dialect/dialect.hpp"

namespace troupe::responses {

extern const Dialect dialect;

}  // namespace troupe::responses
