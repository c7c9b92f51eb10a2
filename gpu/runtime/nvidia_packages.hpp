// NVIDIA's libraries as pip installs them beside PyTorch, which is often a machine's only copy.
#pragma once

#include <string>

namespace troupe::cuda {

/// If `library` cannot be opened for want of a file that those packages have, which may be itself,
/// loads that file. The loader then knows it by name. Any other failure is left to the caller's own
/// attempt.
void supply_from_nvidia_packages(const std::string& library);

}  // namespace troupe::cuda
