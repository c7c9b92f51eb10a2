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
#include "model/lora/adapter_slots.hpp"
#include "model/runner/drafter.hpp"
#include "model/runner/forward_pass.hpp"
#include "model/runner/plan_check.hpp"
#include "model/runner/sampler.hpp"
#include "model/runner/step_sampler.hpp"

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
  SlotOptions adapters;
  std::shared_ptr<const DrafterSource> drafter;  ///< Null for none. Only rank 0 loads it.
};

class ModelRunner {
 public:
  /// Throws SetupError. `weights` is not used afterwards.
  ModelRunner(std::unique_ptr<Device> device, const ModelConfig& config, const Weights& weights,
              const RunnerOptions& given);

  /// Ids below this are the scheduler's. The next one is reserved for padding rows.
  int num_blocks() const { return bounds_.num_blocks; }
  const CacheGroups& cache_groups() const { return cache_.groups; }
  const std::vector<AdaptableMatrix>& adaptable() const { return adapter_slots_->matrices(); }

  /// Returns once the device has finished.
  StepResult run(const StepPlan& plan);

  /// Whether a step may be taken in the parts below instead. A step's `start` may then come before
  /// the `finish` of the one before it, so that the device never waits for the host.
  bool overlaps_steps() const { return overlaps_steps_; }
  /// Enqueues the forward pass. Its pending inputs are tokens that the device has kept.
  void start(const StepPlan& plan);
  /// Enqueues the same plan's sampling, once the step before has finished.
  void draw(const StepPlan& plan);
  /// Whether `finish` would return at once.
  bool can_finish() { return device_->has_sampled(); }
  StepResult finish();

  /// The same forward pass with every input filled in and no sampling: what the other ranks run.
  /// This rank must run the plan next.
  StepPlan plan_for_followers(const StepPlan& plan);
  void discard_blocks(std::span<const BlockId> blocks);
  /// Frees a `run` that waits for a rank which has gone. Any thread may call it.
  void abandon() noexcept { device_->abandon(); }

 private:
  void open_step(const StepPlan& plan);
  /// A step starts with one of these two.
  void fill_inputs(const StepPlan& plan);
  void point_to_kept_tokens(const StepPlan& plan);
  void forward(const StepPlan& plan);
  void seat(const StepPlan& plan);
  std::vector<Proposal> propose(const StepPlan& plan, const StepResult& result);

  // What the parts refer to lies on the heap, so that a runner can be moved.
  std::unique_ptr<Device> device_;
  CachePlan cache_;
  PlanBounds bounds_;
  bool overlaps_steps_ = false;
  std::unique_ptr<Transformer> transformer_;
  std::unique_ptr<Sampler> sampler_;
  std::unique_ptr<Drafter> drafter_;  ///< May be null.
  std::optional<AdapterSlots> adapter_slots_;
  std::optional<StepSampler> step_sampler_;
  std::optional<ForwardPass> pass_;
  bool has_inputs_ = false;  ///< For the next `run`, from `plan_for_followers`.

  // Kept between steps for their capacity.
  std::vector<TokenId> tokens_;  ///< The step's inputs.
  std::vector<std::int32_t> kept_inputs_;
  std::vector<Segment> segments_;
  std::vector<DrawnRun> runs_;
};

}  // namespace troupe
