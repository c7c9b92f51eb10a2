// Measures the first GPU's memory bandwidth through the driver, with none of the back end's code.
#pragma once

#include <cstddef>

namespace troupe::test {

/// Bytes read plus bytes written each second, in the fastest of a few rounds of copying `bytes`.
/// Throws SetupError.
double measure_copy_bandwidth(std::size_t bytes);

}  // namespace troupe::test
