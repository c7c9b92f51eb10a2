#include "gpu/attention/planned_attention.hpp"

#include <algorithm>

#include "core/support/check.hpp"
#include "gpu/attention/flashinfer.hpp"

namespace troupe::cuda {
namespace {

/// Keeps the lists short where heads are so small that the room would hold far more.
constexpr std::int64_t most_slots = 1 << 15;

PlanLimits plan_limits(AttentionKernel kernel, const PagedLayer& layer,
                       const AttentionContext& context) {
  const TaskCapacity capacity =
      kernel == AttentionKernel::simple ? prepare_tile_attention(layer) : prepare_flashinfer(layer);
  const AttentionShape& shape = layer.shape;
  const int queries = std::min(shape.num_heads / shape.num_kv_heads, capacity.num_queries);
  const int at_once = context.num_multiprocessors * capacity.blocks_per_multiprocessor;
  const std::int64_t slots = context.room.size() / (shape.query_width() + shape.num_heads);
  return {.block_size = layer.block_size,
          .rows_per_task = capacity.num_queries / queries,
          .queries_per_row = queries,
          .wave = std::max(1, at_once / blocks_per_task(shape, capacity.num_queries)),
          .max_slots = static_cast<int>(std::min(slots, most_slots))};
}

}  // namespace

PlannedAttention::PlannedAttention(AttentionKernel kernel, const PagedLayer& layer, int column,
                                   const AttentionContext& context)
    : kernel_(kernel),
      column_(column),
      context_(context),
      planner_(plan_limits(kernel, layer, context)) {
  prepare_merge(layer.dtype);
  const int max_rows = context.inputs.limits().max_rows;
  tasks_ = device_array<AttentionTask>(planner_.limits().max_tasks(max_rows, {.window = 1}));
  merges_ = device_array<RowMerge>(max_rows);
  lists_ = device_array<std::int32_t>(planner_.limits().max_list_entries());
}

void PlannedAttention::run(AttendArgs args, Sight sight) {
  const StepInputs& inputs = context_.inputs;
  Queue& queue = context_.queue;
  // The cache keeps such a layer in the same columns as those with no window.
  if (sight.window >= inputs.limits().max_positions) sight.window = 0;
  int num_merges = inputs.num_rows();
  if (queue.is_recording()) {
    TROUPE_CHECK(recorded_sight_.value_or(sight) == sight);
    recorded_sight_ = sight;
    args.num_tasks = planner_.limits().max_tasks(inputs.num_rows(), sight);
  } else {
    update_plan({inputs.step(), sight, false});
    args.num_tasks = static_cast<int>(plan_.tasks.size());
    num_merges = static_cast<int>(plan_.merges.size());
  }
  args.tasks = tasks_.get();
  args.lists = lists_.get();
  args.blocks = inputs.device_blocks_by_column();
  args.partials = context_.room.data();
  args.log_totals = args.partials + planner_.limits().max_slots * args.layer.shape.query_width();
  if (kernel_ == AttentionKernel::simple) {
    queue.run(TileAttentionArgs{args});
  } else {
    queue.run(FlashInferArgs{args}, args.layer.shape.head_size);
  }
  if (num_merges > 0) queue.run(MergeArgs{args, num_merges, merges_.get()});
}

void PlannedAttention::prepare_replay() {
  if (recorded_sight_) update_plan({context_.inputs.step(), *recorded_sight_, true});
}

void PlannedAttention::update_plan(const Purpose& purpose) {
  if (purpose_ == purpose) return;
  const StepInputs& inputs = context_.inputs;
  inputs.list_segments_in(column_, segments_);
  planner_.make({segments_, inputs.blocks_by_column(), purpose.sight}, plan_);
  const int max_tasks = planner_.limits().max_tasks(inputs.num_rows(), purpose.sight);
  TROUPE_CHECK(std::ssize(plan_.tasks) <= max_tasks);
  TROUPE_CHECK(std::ssize(plan_.lists) <= planner_.limits().max_list_entries());
  if (purpose.is_padded) {
    plan_.tasks.resize(max_tasks);
    plan_.merges.resize(inputs.num_rows());
  }
  context_.queue.upload<AttentionTask>(plan_.tasks, tasks_.get());
  context_.queue.upload<RowMerge>(plan_.merges, merges_.get());
  context_.queue.upload<std::int32_t>(plan_.lists, lists_.get());
  purpose_ = purpose;
}

}  // namespace troupe::cuda
