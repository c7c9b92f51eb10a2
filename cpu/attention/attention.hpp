// Divides a step's attention among the threads.
#pragma once

#include <span>

#include "cpu/attention/attention_plan.hpp"
#include "cpu/attention/kv_cache.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "model/device/device.hpp"

namespace troupe::cpu {

class Attention {
 public:
  Attention(const KvCache& cache, const StepLimits& limits, ThreadPool& pool);

  /// Once a step, for all the layers. `block_tables` must outlive the calls to `run`.
  void plan(std::span<const Segment> segments, const BlockId* block_tables) {
    plan_.make(segments, block_tables);
  }

  void run(const Rows& qkv, int layer, const AttentionOptions& options, const Rows& out);

 private:
  class Call;

  void run_by_bundle(const Call& call);
  void run_by_tile(const Call& call);

  const KvCache& cache_;
  ThreadPool& pool_;
  AttentionPlan plan_;
  Mapping partials_;  ///< [bundles, most tiles, most queries], when running by tile.
};

}  // namespace troupe::cpu
