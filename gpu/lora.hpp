// The adapters in a GPU's slots, at addresses that stay the same so that graphs can read them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "core/step.hpp"
#include "gpu/kernels/lora_kernels.hpp"
#include "gpu/runtime/queue.hpp"
#include "gpu/weights.hpp"
#include "model/device/low_rank.hpp"

namespace troupe::cuda {

class Adapters {
 public:
  Adapters(DType dtype, Queue& queue) : dtype_(dtype), queue_(queue) {}

  /// Allocates every slot at the greatest rank.
  void reserve(const AdapterRoom& room, const std::function<const LoadedMatrix&(Matrix)>& find);
  void load(int slot, std::span<const LowRankUpdate> updates);
  /// Takes the segments of an uploaded batch.
  void upload(std::span<const Segment> segments);

  /// Whether any slot may ever change the matrix.
  bool adapts(Matrix matrix) const { return targets_.contains(matrix); }
  /// Adds each row's update to `products`, [rows, stacked outputs], before any bias or activation.
  void add_updates(Matrix matrix, const std::byte* in, std::byte* products, DType out_dtype,
                   int rows);

 private:
  struct Target {
    int gate_start = 0;  ///< Among the stacked outputs.
    DeviceArray<SlotUpdate> updates;
    DeviceArray<std::byte> a;
    DeviceArray<std::byte> b;
    DeviceArray<RankRun> runs;
    SlotFactors factors{};
  };

  /// Returns the number of rows.
  int load_a(int slot, const LowRankUpdate& update, const Target& target);
  /// Returns the stride of the rows.
  int load_b(int slot, const LowRankUpdate& update, const Target& target, int total_rank);
  void upload_narrowed(std::span<const float> values, std::byte* array, std::int64_t first);

  DType dtype_;
  Queue& queue_;
  int num_slots_ = 0;
  int max_rows_ = 0;
  std::map<Matrix, Target> targets_;
  std::vector<std::int32_t> row_slots_;
  bool has_adapted_rows_ = false;  ///< In the uploaded batch.
  DeviceArray<std::int32_t> device_row_slots_;
  DeviceArray<float> reduced_;
};

}  // namespace troupe::cuda
