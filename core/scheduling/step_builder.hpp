// Writes a step's plan, together with the notes needed to apply its result.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/kv/block_pool.hpp"
#include "core/report.hpp"
#include "core/scheduler_config.hpp"
#include "core/scheduling/choice_state.hpp"
#include "core/step.hpp"

namespace troupe {

/// One choice's part in a step.
struct StepEntry {
  ChoiceState* choice = nullptr;
  int num_computed = 0;  ///< Once the step is done, without any drafts.
  int num_recomputed = 0;
  int num_scores = 0;
  bool has_segment = true;  ///< Or else it forked.
  bool ends_prefill = false;
  bool draws = false;
  bool reads_out = false;
  int num_drafts = 0;
};

struct StepNotes {
  std::vector<StepEntry> entries;  ///< In the order of the plan's draws and scores.
  StepWork work;
  std::shared_ptr<const StepParts> parts;  ///< One for each entry that has a segment.
};

class StepBuilder {
 public:
  /// It makes room for about `num_choices`.
  StepBuilder(const SchedulerConfig& config, BlockPool& pool, std::size_t num_choices);

  int num_rows() const { return static_cast<int>(plan_.tokens.size()); }
  std::span<const StepEntry> entries() const { return notes_.entries; }
  std::span<const StepPart> parts() const { return parts_; }
  std::span<const SlotStart> starts() const { return plan_.starts; }
  /// How many blocks `compute` will allocate.
  static int blocks_needed(const ChoiceState& choice, int num_tokens);

  /// Gives the worker the sampling state of a choice that has just taken a slot.
  void seat(const ChoiceState& choice);
  /// Starts a choice from its cached prefix. It may use `spare_blocks` beyond its peak.
  void adopt(ChoiceState& choice, const Prefix& prefix, int spare_blocks);
  /// Computes a choice's next tokens. If they are its last, it draws and its followers fork.
  void compute(ChoiceState& choice, int num_tokens);
  /// Puts so many drafts after each part, once there are no more parts to come.
  void add_drafts(std::span<const int> lengths);
  /// Comes last, so that snapshots get only the blocks that nothing else needs.
  void add_snapshots(int spare_blocks);

  StepPlan take_plan() { return std::move(plan_); }
  StepNotes take_notes();

 private:
  void add_rows(ChoiceState& choice, int num_tokens);
  int add_table(const Sequence& sequence);
  int index_of(const AdapterPtr& adapter);
  int add_scores(PromptState& prompt);
  int count_work(ChoiceState& choice, int num_tokens);
  void fork(const ChoiceState& leader, ChoiceState& follower);
  void add_entry(StepEntry entry);
  void insert_rows(std::span<const int> lengths);

  const SchedulerConfig& config_;
  BlockPool& pool_;
  StepPlan plan_;
  StepNotes notes_;
  StepParts parts_;
};

}  // namespace troupe
