// What the drafters that run a network share: parts of a step's batch, guesses from logits, and
// offers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/drafting/hit_rate.hpp"
#include "model/runner/drafter.hpp"

namespace troupe {

/// Some rows of a plan, in the same blocks, as a batch for the model without adapters.
class PartialBatch {
 public:
  /// `plan` must outlive it.
  explicit PartialBatch(const StepPlan& plan) : plan_(plan) {}

  /// Adds rows from `first_row` on, of one segment, with these inputs. Returns the last one's
  /// place.
  int add(int first_row, std::span<const TokenId> tokens);
  bool empty() const { return tokens_.empty(); }
  PassInputs inputs() const { return {tokens_, segments_, plan_.block_tables, snapshots_}; }

 private:
  const StepPlan& plan_;
  std::vector<TokenId> tokens_;
  std::vector<Segment> segments_;
  std::vector<StateSnapshot> snapshots_;
};

class Guesser {
 public:
  explicit Guesser(const DrafterSetup& setup);

  void seat(Slot slot);
  /// Writes each draw's draft number `depth`, counted from 0, from its row of `logits`. It follows
  /// the choice's rules with the choice's own random number, so a network that agrees with the
  /// model guesses right at any temperature.
  void guess(Buffer logits, std::span<const Draw> draws, int depth, std::span<TokenId> tokens);
  /// Learns from the runs, and offers all their room, for as many as one slice of logits serves.
  std::vector<Proposal> propose(std::span<const DrawnRun> runs);

 private:
  Device& device_;
  Sampler& sampler_;
  int max_proposals_;
  std::vector<HitRate> rates_;  ///< By slot.
};

/// The plan's draws that have drafts.
std::vector<Draw> drafting_draws(const StepPlan& plan);

}  // namespace troupe
