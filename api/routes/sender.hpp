// What an HTTP call says about a request beyond its body: who sends it, when, and under which
// trace.
#pragma once

#include "api/routes/routes.hpp"
#include "core/request.hpp"

namespace troupe {

void describe_sender(const Call& call, bool is_streamed, Request& request);

}  // namespace troupe
