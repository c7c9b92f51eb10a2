// Measures the durations and sizes of replies, for the HTTP metrics.
#pragma once

#include <memory>
#include <string_view>

#include "api/http/http.hpp"
#include "api/routes/reply_counter.hpp"

namespace troupe {

/// A responder that passes everything on to `responder`, and tells `counter` when the reply ends or
/// its client leaves. `method` and `handler` are labels.
std::shared_ptr<Responder> measure_reply(std::shared_ptr<Responder> responder,
                                         const HttpRequest& request, std::string_view method,
                                         std::string_view handler, ReplyCounter& counter);

}  // namespace troupe
