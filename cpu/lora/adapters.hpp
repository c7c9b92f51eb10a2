// The adapters in a CPU device's slots, and which rows of the step use each.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "core/step.hpp"
#include "cpu/lora/packed_update.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"

namespace troupe::cpu {

/// A slot takes memory only once it is loaded, and only what its adapter needs.
class Adapters {
 public:
  explicit Adapters(ThreadPool& pool) : pool_(pool) {}

  void reserve(const AdapterRoom& room, const std::function<UpdateShape(Matrix)>& shape_of);
  void load(int slot, std::span<const LowRankUpdate> updates);
  /// Takes the segments of an uploaded batch.
  void assign(std::span<const Segment> segments);

  /// Works out A x for each row whose adapter changes the matrix. Returns what each of the batch's
  /// rows gains, until the next call, or null if none gains anything.
  const RowUpdate* reduce(Matrix matrix, const Rows& in);

 private:
  struct Target {
    UpdateShape shape;
    int max_rank = 0;                   ///< Of all its modules together.
    std::vector<PackedUpdate> updates;  ///< One for each slot.
  };

  /// Some rows of one slot: a run of `sorted_rows_`.
  struct Task {
    int slot = 0;
    Range rows;
  };

  ThreadPool& pool_;
  std::map<Matrix, Target> targets_;
  std::vector<Arena> slots_;
  Mapping reduced_;
  std::vector<int> row_slots_;
  std::vector<int> sorted_rows_;  ///< Those that have an adapter, by slot.
  std::vector<Task> tasks_;
  std::vector<RowUpdate> row_updates_;
};

}  // namespace troupe::cpu
