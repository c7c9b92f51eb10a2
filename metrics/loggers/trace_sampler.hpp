// Decides which requests are traced, as OpenTelemetry's built-in samplers do.
#pragma once

#include <cmath>
#include <cstdint>

#include "metrics/loggers/traceparent.hpp"

namespace troupe {

struct TraceSampler {
  bool follows_caller = true;  ///< A request that has a parent span is traced if that one is.
  double ratio = 1;            ///< The share of the other requests that are traced.

  /// `caller` has no span's id if the request starts a trace.
  bool takes(const TraceParent& caller) const {
    if (follows_caller && !caller.span_id.empty()) return caller.is_sampled;
    if (ratio >= 1) return true;
    // By the id's last 8 bytes, so that services with one ratio keep the same traces.
    std::uint64_t draw = 0;
    for (const unsigned char byte : caller.trace_id) draw = (draw << 8) | byte;
    return draw < static_cast<std::uint64_t>(std::nearbyint(std::ldexp(ratio, 64)));
  }
};

}  // namespace troupe
