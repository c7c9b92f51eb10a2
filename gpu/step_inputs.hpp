// The uploaded batch, at addresses that stay the same so that graphs can read it.
#pragma once

#include <cstdint>
#include <span>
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

  const StepLimits& limits() const { return limits_; }
  /// Counts the uploads.
  std::int64_t step() const { return step_; }
  int num_rows() const { return static_cast<int>(rows_.size()); }
  TokenId max_token() const { return max_token_; }
  int max_position() const { return max_position_; }

  const RowInput* rows() const { return device_rows_.get(); }
  const BlockId* tables() const { return device_tables_.get(); }
  /// Only if the cache has state.
  SegmentList segments() const {
    return {device_segments_.get(), static_cast<int>(segments_.size())};
  }

  // For attention, which wants a layer's blocks of a sequence one after another.

  /// The tables' entries, in an order where each is followed by the one a table's row further on.
  std::span<const BlockId> blocks_by_column() const { return by_column_; }
  const BlockId* device_blocks_by_column() const {
    return device_by_column_ ? device_by_column_.get() : device_tables_.get();
  }
  /// Replaces `segments` with the step's. A `table_offset` is that of the column's first block in
  /// `blocks_by_column`.
  void list_segments_in(int column, std::vector<Segment>& segments) const;

 private:
  void add_rows(const Segment& segment, const Batch& batch);
  void order_by_column(std::span<const BlockId> tables);
  int place_by_column(int entry) const;

  StepLimits limits_;
  int block_size_;
  TableShape table_;
  std::int64_t max_table_entries_;
  DeviceArray<RowInput> device_rows_;
  DeviceArray<Segment> device_segments_;
  DeviceArray<BlockId> device_tables_;
  DeviceArray<BlockId> device_by_column_;  ///< Null for one column, whose order is the same.

  std::vector<RowInput> rows_;
  std::vector<Segment> segments_;
  std::vector<BlockId> by_column_;
  std::int64_t step_ = 0;
  TokenId max_token_ = 0;
  int max_position_ = 0;
};

}  // namespace troupe::cuda
