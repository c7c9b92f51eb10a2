// Picks the data-parallel replica for each request.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/accepted_request.hpp"
#include "core/queue_change.hpp"
#include "core/scheduler_config.hpp"

namespace troupe {

/// A replica that is short of KV comes last. Among the others it takes the one with the least to
/// do, counting the choices that it has and the prompt tokens that it is unlikely to have cached.
/// A request that names its replica, which must exist, goes there.
class ReplicaRouter {
 public:
  ReplicaRouter(int num_replicas, const SchedulerConfig& config);

  /// The request counts against its replica until `update` says that its choices have ended.
  /// `check` may refuse a replica with a RequestError, and is then asked about the next best. If it
  /// refuses all, its first error is thrown and nothing is counted.
  int route(const AcceptedRequest& request, const std::function<void(int)>& check = {});
  void update(int replica, const QueueChange& change);
  /// The replicas' prefix caches have been reset.
  void forget_prefixes();

 private:
  struct Replica {
    std::int64_t num_choices = 0;
    bool is_short_of_kv = false;
    /// The hashes of the prompt blocks sent there, each at its value modulo the size. With as many
    /// places as the cache has blocks, it forgets at about the rate that the cache does.
    std::vector<std::uint64_t> recent_blocks;
  };

  std::vector<std::vector<std::uint64_t>> hash_prompts(const AcceptedRequest& request) const;
  std::int64_t cached_tokens(const Replica& replica,
                             const std::vector<std::uint64_t>& hashes) const;

  SchedulerConfig config_;
  std::vector<Replica> replicas_;
  int last_routed_ = -1;
};

}  // namespace troupe
