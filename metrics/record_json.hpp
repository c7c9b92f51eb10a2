// A request's record as JSON.
#pragma once

#include <boost/json/fwd.hpp>

#include "metrics/record.hpp"

namespace troupe {

/// To the microsecond; null for an interval that did not happen.
boost::json::value milliseconds(std::optional<Duration> duration);
/// In seconds, to the microsecond.
double unix_time(std::chrono::system_clock::time_point time);

/// The `metrics` object of a reply.
boost::json::object metrics_object(const RequestRecord& record);

/// The request's id, outcome and `metrics` object, and each choice's moments since its arrival.
boost::json::object record_object(const RequestRecord& record);

/// For a client that is not to learn what the prefix cache held. It takes a `metrics` object.
void hide_cached_tokens(boost::json::object& metrics);

boost::json::object rejection_object(const RejectionRecord& record);

}  // namespace troupe
