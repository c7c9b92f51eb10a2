// Plans one step of attention on the host. It cuts long tiles into tasks, so that a GPU's thread
// blocks get like shares, and says which partial results then make up each row.
#pragma once

#include <cstdint>
#include <vector>

#include "gpu/attention/tiles.hpp"

namespace troupe::cuda {

struct PlanLimits {
  int block_size = 0;
  int rows_per_task = 0;
  int queries_per_row = 0;  ///< In one thread block.
  int wave = 0;             ///< The tasks that the GPU runs at once.
  int max_slots = 0;

  /// The most in the plan of any step with so many rows, which is what a graph launches.
  int max_tasks(int rows, const Sight& sight) const;
  int max_list_entries() const { return 2 * max_slots; }
};

struct AttentionPlan {
  std::vector<AttentionTask> tasks;  ///< The longest first, so that the short ones fill the gaps.
  std::vector<RowMerge> merges;
  std::vector<std::int32_t> lists;  ///< Of the tasks' rows, and then of the merges' slots.
};

class Planner {
 public:
  explicit Planner(const PlanLimits& limits);

  const PlanLimits& limits() const { return limits_; }
  /// Replaces what `plan` holds.
  void make(const AttentionStep& step, AttentionPlan& plan);

 private:
  // Tiles are measured and cut in units of keys. A chunk is the most units in one task.

  int units_of(const AttentionTask& tile) const;
  int pieces_of(const AttentionTask& tile, int chunk) const;
  bool fits(int chunk, int max_tasks) const;
  /// The least from `chunk` on that fits, or else one that cuts nothing.
  int least_chunk(int chunk, int max_tasks) const;
  int chunk_to_fill_the_gpu() const;
  int chunk_near_the_mean(int chunk) const;
  void cut_tiles(int chunk, AttentionPlan& plan) const;
  void list_merges(int rows, AttentionPlan& plan);

  PlanLimits limits_;
  int unit_keys_;
  Tiler tiler_;
  std::vector<AttentionTask> tiles_;
  std::vector<int> next_entry_;  ///< For each row, in the plan's lists.
};

}  // namespace troupe::cuda
