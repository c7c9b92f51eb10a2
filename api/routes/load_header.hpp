// The ORCA header, by which a load balancer learns the engine's load from any reply.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "metrics/stat_logger.hpp"

namespace troupe {

/// The value of `endpoint-load-metrics`, or nothing unless `format` is TEXT or JSON, in any case.
std::optional<std::string> load_header(std::string_view format, const Gauges& gauges);

}  // namespace troupe
