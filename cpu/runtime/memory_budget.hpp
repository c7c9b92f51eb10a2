// Holds weights and the KV cache against the memory that is left. The system grants a mapping of
// any size, and kills the process without a word when too much of it is touched.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace troupe::cpu {

class MemoryBudget {
 public:
  /// `root` is as in host_limits.hpp.
  explicit MemoryBudget(std::string root = "/") : root_(std::move(root)) {}

  /// Comes before weights of this size are written. Throws a SetupError if they do not fit.
  void claim_weights(std::int64_t bytes);
  /// Warns if a full cache would not fit. That is no error, since it is committed as it is used.
  void weigh_cache(std::int64_t bytes) const;

 private:
  std::string root_;
  std::int64_t claimed_bytes_ = 0;
  std::int64_t safe_bytes_ = 0;  ///< May be claimed without asking the system again.
};

}  // namespace troupe::cpu
