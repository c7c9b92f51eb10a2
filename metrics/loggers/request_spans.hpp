// A finished request as trace spans. docs/stat-loggers.md lists their attributes.
#pragma once

#include <string>
#include <vector>

#include "metrics/loggers/otlp_encoding.hpp"
#include "metrics/loggers/trace_sampler.hpp"
#include "metrics/record.hpp"

namespace troupe {

/// The request's span, then each choice's. None if the sampler leaves it out.
std::vector<otlp::Span> request_spans(const RequestRecord& record, const std::string& model_name,
                                      const TraceSampler& sampler = {});

}  // namespace troupe
