// Anthropic's Messages API.
#pragma once

#include "api/dialect/dialect.hpp"

namespace troupe::anthropic {

extern const Dialect dialect;

}  // namespace troupe::anthropic
