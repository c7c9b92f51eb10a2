// The slots that the fair policy leaves to a request, however many others wait.
#pragma once

#include <algorithm>

namespace troupe {

/// Divided any finer, a queue of requests with a usual `n` would run one choice of each at a time:
/// each would take n times as long, and its choices would share no reading of their prompt.
constexpr int least_request_share(int tenant_slots) {
  return std::clamp(tenant_slots / 2, 1, 16);
}

}  // namespace troupe
