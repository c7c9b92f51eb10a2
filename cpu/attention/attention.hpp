// Divides a step's attention among the threads.
#pragma once

#include <span>
#include <vector>

#include "cpu/attention/attention_plan.hpp"
#include "cpu/attention/kv_cache.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "cpu/runtime/uploaded_batch.hpp"

namespace troupe::cpu {

/// The arguments of Device::attend.
struct AttentionJob {
  Rows qkv;
  int layer = 0;
  float scale = 1;
  int window = 0;
  std::span<const float> sinks;  ///< [heads], or empty.
  Rows out;
  bool is_bidirectional = false;
};

class Attention {
 public:
  Attention(const KvCache& cache, const UploadedBatch& batch, const StepLimits& limits,
            ThreadPool& pool);

  /// Says that the batch has changed.
  void forget_plans();

  void run(const AttentionJob& job);

 private:
  class Call;

  const AttentionPlan& plan_for(const AttentionJob& job);
  void run_by_bundle(const Call& call, const AttentionPlan& plan);
  void run_by_tile(const Call& call, const AttentionPlan& plan);
  std::byte* room_of(int thread) const;

  const KvCache& cache_;
  const UploadedBatch& batch_;
  ThreadPool& pool_;
  std::vector<AttentionPlan> plans_;
  std::vector<int> plan_of_layer_;
  Mapping partials_;  ///< [bundles, most tiles, most queries], when running by tile.
  Mapping rooms_;     ///< [threads]: for a TileReader.
};

}  // namespace troupe::cpu
