// The limit on open files.
#pragma once

#include <spdlog/spdlog.h>
#include <sys/resource.h>

namespace troupe {

/// Clients open a thousand connections at once, and the usual soft limit is 1,024.
inline void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) spdlog::warn("cannot raise the limit on open files");
}

}  // namespace troupe
