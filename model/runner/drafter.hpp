// The contract for whatever guesses a choice's next tokens.
//
// A guess is only an input: the model's own draw decides every token. So a drafter can waste time,
// but cannot change a result.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/step.hpp"
#include "model/checkpoint/weights.hpp"
#include "model/config.hpp"
#include "model/layers/transformer.hpp"
#include "model/runner/forward_pass.hpp"
#include "model/runner/sampler.hpp"

namespace troupe {

/// What came of a draw.
struct DrawnRun {
  Draw draw;
  std::span<const DrawnToken> drawn;  ///< The accepted drafts, and one more.
  int room = 0;                       ///< The most drafts that its next draw may have.
};

class Drafter {
 public:
  Drafter() = default;
  Drafter(const Drafter&) = delete;
  Drafter& operator=(const Drafter&) = delete;
  virtual ~Drafter() = default;

  /// Called once, when the device has been reserved.
  virtual void prepare(const PassLimits& /*limits*/) {}
  virtual void seat(const SlotStart& start) = 0;
  /// Drops what it has kept of outputs for the sake of other choices.
  virtual void forget_outputs() {}
  /// Comes before every forward pass. Writes the inputs of the plan's draft rows; `tokens` has all
  /// the others.
  virtual void draft(const StepPlan& plan, std::span<TokenId> tokens) = 0;
  /// Comes after every step, with a run for each draw. Returns its offers for the next step.
  virtual std::vector<Proposal> observe(const StepPlan& plan, std::span<const TokenId> tokens,
                                        std::span<const DrawnRun> runs) = 0;
};

/// What a drafter is loaded beside. `config`, `weights` and the slots last only for the loading.
struct DrafterSetup {
  Device& device;
  const ModelConfig& config;
  const Weights& weights;
  const Transformer& target;
  Sampler& sampler;
  RankSetup rank;  ///< Its slots are those of the drafter's own network.
  int max_slots = 0;
};

/// Makes a drafter for each replica, and again whenever the model is loaded afresh.
class DrafterSource {
 public:
  DrafterSource() = default;
  DrafterSource(const DrafterSource&) = delete;
  DrafterSource& operator=(const DrafterSource&) = delete;
  virtual ~DrafterSource() = default;

  /// For one draw.
  virtual int max_drafts() const = 0;
  /// Null, or layers that share the cache's blocks with the model's. Rank 0 runs them alone.
  virtual const ModelConfig* network() const { return nullptr; }
  /// Throws SetupError.
  virtual std::unique_ptr<Drafter> load(const DrafterSetup& setup) const = 0;
};

}  // namespace troupe
