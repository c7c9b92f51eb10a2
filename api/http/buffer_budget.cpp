#include "api/http/buffer_budget.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/error.hpp"

namespace troupe {

void BufferShare::grow(std::int64_t num_bytes, std::string_view what) {
  if (num_bytes > std::max(budget_.limit_bytes, small_bytes) - size_bytes_) {
    throw RequestError("", fmt::format("with {}, the request would hold about {} bytes; the limit "
                                       "is {} (--max-buffered-bytes)",
                                       what, size_bytes_ + num_bytes, budget_.limit_bytes));
  }
  size_bytes_ += num_bytes;
  budget_.used_bytes += num_bytes;
}

void BufferShare::claim(std::int64_t num_bytes, std::string_view what) {
  if (num_bytes == 0) return;
  grow(num_bytes, what);
  const std::int64_t used_bytes = budget_.used_bytes;
  if (size_bytes_ <= small_bytes || used_bytes <= budget_.limit_bytes) return;
  size_bytes_ -= num_bytes;
  budget_.used_bytes -= num_bytes;
  throw RequestError("",
                     fmt::format("requests in flight hold {} bytes, and {} more for {} would pass "
                                 "the limit of {} (--max-buffered-bytes)",
                                 used_bytes - num_bytes, num_bytes, what, budget_.limit_bytes),
                     RejectReason::queue_full);
}

}  // namespace troupe
