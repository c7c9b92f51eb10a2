// Carries out step plans on one device: the forward pass, then sampling.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/ids.hpp"
#include "core/step.hpp"
#include "model/checkpoint/weights.hpp"
#include "model/config.hpp"
#include "model/device/device.hpp"
#include "model/layers/cache_plan.hpp"
#include "model/layers/shard.hpp"
#include "model/layers/transformer.hpp"
#include "model/runner/sampler.hpp"

namespace troupe {

struct RunnerOptions {
  int block_size = 16;
  int max_rows = 0;       ///< Of a step.
  int max_slots = 0;      ///< Also the most segments in a step.
  int max_positions = 0;  ///< Of a sequence.
  int num_tokens = 0;     ///< The tokenizer's size. It is clamped to the model's vocabulary.
  /// Overrides `kv_bytes`, with room for `block_size` positions of every layer in each.
  std::optional<int> num_blocks;
  std::optional<std::int64_t> kv_bytes;  ///< Unset leaves it to the device.
  Shard shard;
};

class ModelRunner {
 public:
  /// Throws SetupError. `weights` is not used afterwards.
  ModelRunner(std::unique_ptr<Device> device, const ModelConfig& config, const Weights& weights,
              const RunnerOptions& options);

  /// Ids below this are the scheduler's. The next one is reserved for padding rows.
  int num_blocks() const { return num_blocks_; }
  const CacheGroups& cache_groups() const { return cache_.groups; }

  /// Returns once the device has finished.
  StepResult run(const StepPlan& plan);
  /// The same forward pass with every input filled in and no sampling: what the other ranks run.
  StepPlan plan_for_followers(const StepPlan& plan) const;
  void discard_blocks(std::span<const BlockId> blocks);
  /// Frees a `run` that waits for a rank which has gone. Any thread may call it.
  void abandon() noexcept { device_->abandon(); }

 private:
  void record_graphs();
  void check_plan(const StepPlan& plan) const;
  void check_blocks(const StepPlan& plan) const;
  void forward(const StepPlan& plan);
  void fill_inputs(const StepPlan& plan, std::vector<TokenId>& tokens) const;
  void stage(const StepPlan& plan);
  void pad_to(int rows);
  void upload();
  /// `Task` is Draw or Score.
  template <class Task>
  void sample(const std::vector<Task>& tasks, std::span<DrawnToken> results);

  std::unique_ptr<Device> device_;
  RunnerOptions options_;
  int vocab_size_;
  std::vector<int> graph_sizes_;
  std::vector<Graph> graphs_;  ///< One per size.
  StepLimits limits_;
  int slice_rows_;   ///< Of logits.
  CachePlan cache_;  ///< Made ahead of the weights, so that a shape is refused at once.
  Transformer transformer_;
  Sampler sampler_;
  int num_blocks_;

  // Kept between steps for their capacity.
  std::vector<TokenId> tokens_;
  std::vector<std::int32_t> positions_;
  std::vector<Segment> segments_;
  std::vector<BlockId> block_tables_;
  std::vector<std::int32_t> snapshots_;
  std::vector<std::int32_t> logit_rows_;
};

}  // namespace troupe
