#include "gpu/attention/planner.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/support/arithmetic.hpp"
#include "core/support/check.hpp"

namespace troupe::cuda {
namespace {

/// The longest pass of a kernel.
constexpr int min_unit_keys = 128;
/// A partial result is written and read in float32, so that of this many queries moves as many
/// bytes as half a unit of keys and values.
constexpr int queries_per_unit = 32;
/// With tasks this many times shorter than the whole, the last to end leaves little of a GPU idle.
constexpr int several_waves = 3;

/// Each row may have a tile of its own, one that it shares, and one where its window starts.
int max_tiles_of(int rows, const Sight& sight) {
  return rows == 1 ? 1 : rows * (sight.window > 0 ? 3 : 2);
}

template <class Visit>
void for_each_slot(const AttentionPlan& plan, const Visit& visit) {
  for (const AttentionTask& task : plan.tasks) {
    if (task.first_slot == no_slot) continue;
    for (int i = 0; i < task.num_rows; ++i) {
      const int at = task.first_row + i;
      visit(task.lists_rows != 0 ? plan.lists[at] : at, task.first_slot + i);
    }
  }
}

}  // namespace

int PlanLimits::max_tasks(int rows, const Sight& sight) const {
  const int tiles = max_tiles_of(rows, sight);
  return 2 * tiles <= wave ? wave : tiles + several_waves * wave;
}

Planner::Planner(const PlanLimits& limits)
    : limits_(limits), unit_keys_(round_up(min_unit_keys, limits.block_size)) {
  TROUPE_CHECK(limits.rows_per_task > 0 && limits.queries_per_row > 0 && limits.wave > 0);
}

void Planner::make(const AttentionStep& step, AttentionPlan& plan) {
  int rows = 0;
  for (const Segment& segment : step.segments) rows += segment.num_rows;
  // Half the slots are kept for cutting.
  tiler_.make(step,
              {limits_.block_size, limits_.rows_per_task, max_tiles_of(rows, step.sight),
               limits_.max_slots / 2},
              tiles_, plan.lists);
  const int wanted = chunk_near_the_mean(chunk_to_fill_the_gpu());
  cut_tiles(least_chunk(wanted, limits_.max_tasks(rows, step.sight)), plan);
  std::ranges::sort(plan.tasks, std::greater(), &AttentionTask::num_keys);
  list_merges(rows, plan);
}

int Planner::units_of(const AttentionTask& tile) const {
  return (tile.num_keys + unit_keys_ - 1) / unit_keys_;
}

int Planner::pieces_of(const AttentionTask& tile, int chunk) const {
  const int most = std::max(chunk, tile.num_rows * limits_.queries_per_row / queries_per_unit);
  return (units_of(tile) + most - 1) / most;
}

bool Planner::fits(int chunk, int max_tasks) const {
  std::int64_t tasks = 0;
  std::int64_t slots = 0;
  for (const AttentionTask& tile : tiles_) {
    const std::int64_t pieces = pieces_of(tile, chunk);
    tasks += pieces;
    if (pieces > 1 || tile.first_slot != no_slot) slots += pieces * tile.num_rows;
  }
  return tasks <= max_tasks && slots <= limits_.max_slots;
}

int Planner::least_chunk(int chunk, int max_tasks) const {
  if (fits(chunk, max_tasks)) return chunk;
  int enough = chunk;
  for (const AttentionTask& tile : tiles_) enough = std::max(enough, units_of(tile));
  while (chunk < enough) {
    const int middle = (chunk + enough) / 2;
    if (fits(middle, max_tasks)) {
      enough = middle;
    } else {
      chunk = middle + 1;
    }
  }
  return enough;
}

/// One wave if that comes out nearly even, and else several.
int Planner::chunk_to_fill_the_gpu() const {
  std::int64_t units = 0;
  for (const AttentionTask& tile : tiles_) units += units_of(tile);
  const int even = std::max(1, static_cast<int>(divide_up(units, limits_.wave)));
  if (std::ssize(tiles_) <= limits_.wave) {
    const int for_one_wave = least_chunk(even, limits_.wave);
    if (for_one_wave <= even + even / several_waves) return for_one_wave;
  }
  return divide_up(even, several_waves);
}

/// Where every tile is light, a task's time goes by its keys, and none gets over twice the mean.
int Planner::chunk_near_the_mean(int chunk) const {
  std::int64_t keys = 0;
  for (const AttentionTask& tile : tiles_) {
    if (tile.num_rows > 1 && tile.num_rows * limits_.queries_per_row > queries_per_unit) {
      return chunk;
    }
    keys += tile.num_keys;
  }
  while (chunk > 1) {
    std::int64_t tasks = 0;
    for (const AttentionTask& tile : tiles_) tasks += pieces_of(tile, chunk);
    const std::int64_t twice_the_mean = 2 * keys / (tasks * unit_keys_);
    if (chunk <= twice_the_mean) break;
    chunk = std::max(1, static_cast<int>(twice_the_mean));
  }
  return chunk;
}

void Planner::cut_tiles(int chunk, AttentionPlan& plan) const {
  plan.tasks.clear();
  int num_slots = 0;
  for (const AttentionTask& tile : tiles_) {
    const int pieces = pieces_of(tile, chunk);
    const auto start_of = [&](std::int64_t piece) {
      return static_cast<int>(piece * units_of(tile) / pieces) * unit_keys_;
    };
    for (int piece = 0; piece < pieces; ++piece) {
      const int start = start_of(piece);
      AttentionTask& task = plan.tasks.emplace_back(tile);
      task.first_block += start / limits_.block_size;
      task.num_keys = std::min(start_of(piece + 1), tile.num_keys) - start;
      task.first_seen -= start;
      task.last_seen -= start;
      if (pieces == 1 && tile.first_slot == no_slot) continue;
      task.first_slot = std::exchange(num_slots, num_slots + tile.num_rows);
    }
  }
  TROUPE_CHECK(num_slots <= limits_.max_slots);
}

void Planner::list_merges(int rows, AttentionPlan& plan) {
  next_entry_.assign(rows, 0);
  for_each_slot(plan, [&](int row, int /*slot*/) { ++next_entry_[row]; });
  plan.merges.clear();
  auto entries = static_cast<int>(plan.lists.size());
  for (int row = 0; row < rows; ++row) {
    const int count = std::exchange(next_entry_[row], entries);
    if (count > 0) plan.merges.push_back({row, entries, count});
    entries += count;
  }
  plan.lists.resize(entries);
  for_each_slot(plan, [&](int row, int slot) { plan.lists[next_entry_[row]++] = slot; });
}

}  // namespace troupe::cuda
