// What an HTTP call says about a request beyond its body: who sends it, when, under which trace,
// and how long the sender will wait.
#pragma once

#include "api/routes/routes.hpp"
#include "core/request.hpp"

namespace troupe {

/// The time-outs that OpenAI's and Anthropic's SDKs, and Envoy, state. A malformed one is ignored.
Patience patience_of(const HttpRequest& head, bool is_streamed);

void describe_sender(const Call& call, bool is_streamed, Request& request);

}  // namespace troupe
