// The usual process_ metrics.
#pragma once

#include "metrics/registry.hpp"

namespace troupe {

/// Opens what the figures are read from, so that they can be read when no descriptor is left.
/// Otherwise the first reading does so.
void hold_process_files();

/// Reads the kernel's account of this process. A figure that cannot be read stays as it was.
void set_process_metrics(Registry::Writer registry);

}  // namespace troupe
