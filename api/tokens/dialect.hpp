// vLLM's /inference/v1/generate: token ids in, and token ids out.
#pragma once

#include "api/dialect/dialect.hpp"

namespace troupe::tokens {

extern const Dialect dialect;

}  // namespace troupe::tokens
