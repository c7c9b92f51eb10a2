// The uploaded batch, at addresses that stay the same so that graphs can read it.
#pragma once

#include <vector>

#include "gpu/kernels/row_kernels.hpp"
#include "gpu/runtime/queue.hpp"
#include "model/device/device.hpp"

namespace troupe::cuda {

struct SegmentList {
  const Segment* segments = nullptr;  ///< On the GPU.
  int count = 0;
};

class StepInputs {
 public:
  StepInputs(const StepLimits& limits, const CacheShape& shape);

  /// Checks every number that a kernel will find the cache with.
  void upload(const Batch& batch, Queue& queue);

  int num_rows() const { return static_cast<int>(rows_.size()); }
  TokenId max_token() const { return max_token_; }
  int max_position() const { return max_position_; }

  const RowInput* rows() const { return device_rows_.get(); }
  const BlockId* tables() const { return device_tables_.get(); }
  /// Only if the cache has state.
  SegmentList segments() const { return {device_segments_.get(), num_segments_}; }
  /// The segments of one row.
  SegmentList singles() const { return {device_work_.get(), num_singles_}; }
  /// The other segments, cut into tiles for the prefill kernel.
  SegmentList tiles() const {
    return {device_work_.get() + num_singles_, static_cast<int>(work_.size()) - num_singles_};
  }

 private:
  void add_rows(const Segment& segment, const Batch& batch);
  void list_work(std::span<const Segment> segments);

  StepLimits limits_;
  int block_size_;
  TableShape table_;
  std::int64_t max_table_entries_;
  DeviceArray<RowInput> device_rows_;
  DeviceArray<Segment> device_segments_;
  DeviceArray<Segment> device_work_;
  DeviceArray<BlockId> device_tables_;

  std::vector<RowInput> rows_;
  std::vector<Segment> work_;  ///< The singles, then the tiles.
  int num_segments_ = 0;
  int num_singles_ = 0;
  TokenId max_token_ = 0;
  int max_position_ = 0;
};

}  // namespace troupe::cuda
