// The labels that lead from a histogram's sample to its request and its trace.
#pragma once

#include <optional>

#include "metrics/loggers/trace_sampler.hpp"
#include "metrics/snapshot.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe {

/// `trace_id` if the request is traced, and `request_id`, percent-encoded, if OpenMetrics has room
/// for the whole of it. `sampler` is set if the engine exports spans; without it only a caller can
/// have traced the request.
Labels exemplar_labels(const RequestName& request, const std::optional<TraceSampler>& sampler);

}  // namespace troupe
