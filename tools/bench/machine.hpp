// `troupe bench ceilings`: what this machine can do, and what that allows a model.
#pragma once

#include <string>

#include "tools/bench/roofline.hpp"

namespace troupe::bench {

/// Prints the report. Throws SetupError.
void report_ceilings(const CeilingOptions& options, const std::string& output_json);

}  // namespace troupe::bench
