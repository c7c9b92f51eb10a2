// The cores and memory that the machine and this process's cgroups (v1 or v2) leave it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace troupe::cpu {

// `root` is where `proc` and the cgroup mounts are looked for.

/// The tightest quota of the cgroup and its ancestors, in cores.
std::optional<double> cpu_quota(const std::string& root = "/");

/// The cores in the affinity mask, or the quota rounded down if that is less, but at least one.
/// Rounding up would have the kernel stop every thread for the rest of each period.
int usable_cores(const std::string& root = "/");

/// The least that the machine, the cgroup or any of its ancestors has left. Cached files count as
/// free, since the kernel drops them on demand.
std::optional<std::int64_t> available_memory_bytes(const std::string& root = "/");

}  // namespace troupe::cpu
