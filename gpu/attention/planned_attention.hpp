// Attention for the layers that have one shape, one column of the tables and one sight. They share
// a plan, which is made once a step and lies at fixed addresses, so that graphs can read it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gpu/attention/planner.hpp"
#include "gpu/kernels/attention_kernels.hpp"
#include "gpu/runtime/queue.hpp"
#include "gpu/step_inputs.hpp"

namespace troupe::cuda {

enum class AttentionKernel : std::uint8_t { simple, flashinfer };

/// A GPU's room for partial results, which its layers use in turn. Make it before the KV cache is
/// sized, so that it is counted.
class AttentionRoom {
 public:
  explicit AttentionRoom(int num_multiprocessors)
      : num_multiprocessors_(num_multiprocessors), floats_(device_array<float>(size())) {}

  int num_multiprocessors() const { return num_multiprocessors_; }
  /// Enough for four waves of the widest tasks, at two to a multiprocessor.
  std::int64_t size() const { return std::int64_t{num_multiprocessors_} * 4 * 2 * 128 * 128; }
  float* data() const { return floats_.get(); }

 private:
  int num_multiprocessors_;
  DeviceArray<float> floats_;
};

struct AttentionContext {
  const StepInputs& inputs;
  const AttentionRoom& room;
  Queue& queue;
  int num_multiprocessors = room.num_multiprocessors();  ///< That plans are made to fill.
};

class PlannedAttention {
 public:
  PlannedAttention(AttentionKernel kernel, const PagedLayer& layer, int column,
                   const AttentionContext& context);

  /// Fills in the plan's part of `args`. While a graph is recorded, it launches enough thread
  /// blocks for any step with as many rows.
  void run(AttendArgs args, Sight sight);
  /// Comes between the upload of a step and the replay of any graph.
  void prepare_replay();

 private:
  /// What the plan on the GPU was made for.
  struct Purpose {
    std::int64_t step;
    Sight sight;
    bool is_padded;

    bool operator==(const Purpose&) const = default;
  };

  void update_plan(const Purpose& purpose);

  AttentionKernel kernel_;
  int column_;
  AttentionContext context_;
  Planner planner_;
  DeviceArray<AttentionTask> tasks_;
  DeviceArray<RowMerge> merges_;
  DeviceArray<std::int32_t> lists_;

  std::vector<Segment> segments_;
  AttentionPlan plan_;
  std::optional<Purpose> purpose_;
  std::optional<Sight> recorded_sight_;
};

}  // namespace troupe::cuda
