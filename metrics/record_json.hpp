// A request's record as JSON.
#pragma once

#include <optional>
#include <string>

#include <boost/json/fwd.hpp>

#include "metrics/accounting/in_flight.hpp"
#include "metrics/record.hpp"

namespace troupe {

/// Who is looking. A tenant is not told which other tenant, or which of its requests, delayed it.
struct Viewer {
  std::optional<std::string> tenant;  ///< Unset for the operator.
};

/// To the microsecond; null for an interval that did not happen.
boost::json::value milliseconds(std::optional<Duration> duration);
/// In seconds, to the microsecond.
double unix_time(std::chrono::system_clock::time_point time);

/// The `metrics` object of a reply, for the request's own tenant.
boost::json::object metrics_object(const RequestRecord& record);
boost::json::object metrics_object(const RequestRecord& record, const Viewer& viewer);

/// The request's id, outcome and `metrics` object, and each choice's moments since its arrival.
boost::json::object record_object(const RequestRecord& record, const Viewer& viewer = {});
/// The same, with no outcome yet, and with a `state` for the request and for each choice.
boost::json::object in_flight_object(const RequestInFlight& request, const Viewer& viewer = {});

/// For a client that is not to learn what the prefix cache held. It takes a `metrics` object.
void hide_cached_tokens(boost::json::object& metrics);

boost::json::object rejection_object(const RejectionRecord& record);

/// Which versions of the weights wrote which of a choice's tokens.
boost::json::array weight_versions_array(const ChoiceRecord& choice);

}  // namespace troupe
