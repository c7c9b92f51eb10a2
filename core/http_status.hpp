// The HTTP status that stands for each reason to refuse a request.
#pragma once

#include "core/error.hpp"

namespace troupe {

constexpr int http_status_of(RejectReason reason) {
  if (reason == RejectReason::unknown_model) return 404;
  return reason == RejectReason::invalid || reason == RejectReason::too_long ? 400 : 503;
}

}  // namespace troupe
