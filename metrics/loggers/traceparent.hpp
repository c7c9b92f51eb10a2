// The W3C headers `traceparent` and `tracestate`, which name the caller's trace and span.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/time.hpp"

namespace troupe {

struct TraceParent {
  std::string trace_id;  ///< 16 bytes.
  std::string span_id;   ///< 8 bytes.
  bool is_sampled = true;
  std::string state;  ///< The entries of a valid `tracestate`, joined by commas.
};

/// Unset for a header that is empty or malformed. A malformed `tracestate` is only left out.
std::optional<TraceParent> parse_traceparent(std::string_view header,
                                             std::string_view tracestate = {});

/// The caller's trace, or else one of the request's own, with no span's id. That one follows from
/// `id` and `arrival`, so the request's exemplars and its spans agree on it.
TraceParent trace_of(std::string_view id, TimePoint arrival, std::string_view traceparent,
                     std::string_view tracestate = {});

}  // namespace troupe
