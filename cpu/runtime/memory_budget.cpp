#include "cpu/runtime/memory_budget.hpp"

#include <limits>

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/error.hpp"
#include "core/support/arithmetic.hpp"
#include "cpu/runtime/host_limits.hpp"

namespace troupe::cpu {
namespace {

constexpr std::int64_t mib = 1 << 20;
/// One part in so many of the weights, about a layer, stays free. A tensor that changes type is
/// converted into memory of its own before it is claimed.
constexpr int parts_per_spare = 32;

std::int64_t bytes_left(const std::string& root) {
  return available_memory_bytes(root).value_or(std::numeric_limits<std::int64_t>::max());
}

}  // namespace

void MemoryBudget::claim_weights(std::int64_t bytes) {
  if (bytes > safe_bytes_) {
    const std::int64_t left = bytes_left(root_);
    const std::int64_t needed = bytes + claimed_bytes_ / parts_per_spare;
    if (needed > left) {
      throw SetupError(fmt::format(
          "the weights do not fit in memory: after {} MiB of them, {} MiB are left and the next "
          "matrix needs {} MiB; give the process more, or take less with --quantization int8, a "
          "16-bit --dtype or a lower --data-parallel-size",
          claimed_bytes_ / mib, left / mib, divide_up(needed, mib)));
    }
    // Asking reads a dozen files, so it is done each time that half of the rest has gone.
    safe_bytes_ = bytes + (left - needed) / 2;
  }
  safe_bytes_ -= bytes;
  claimed_bytes_ += bytes;
}

void MemoryBudget::weigh_cache(std::int64_t bytes) const {
  const std::int64_t left = bytes_left(root_);
  if (bytes <= left) return;
  spdlog::warn(
      "the KV cache may grow to {} MiB, but only {} MiB of memory are left, so the system may kill "
      "the server under load; lower --kv-cache-memory-bytes or --num-gpu-blocks-override",
      divide_up(bytes, mib), left / mib);
}

}  // namespace troupe::cpu
