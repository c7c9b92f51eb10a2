#include "gpu/step_inputs.hpp"

#include <algorithm>
#include <functional>

#include "core/support/check.hpp"
#include "gpu/kernels/attention_kernels.hpp"
#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {

StepInputs::StepInputs(const StepLimits& limits, const CacheShape& shape)
    : limits_(limits),
      block_size_(shape.block_size),
      table_(shape.table),
      max_table_entries_(limits.max_table_entries(shape)),
      device_rows_(device_array<RowInput>(limits.max_rows)),
      device_segments_(device_array<Segment>(table_.state_width > 0 ? limits.max_rows : 0)),
      device_work_(device_array<Segment>(limits.max_rows)),
      device_tables_(device_array<BlockId>(max_table_entries_)) {
  rows_.reserve(limits.max_rows);
  work_.reserve(limits.max_rows);
}

void StepInputs::upload(const Batch& batch, Queue& queue) {
  TROUPE_CHECK(std::ssize(batch.tokens) <= limits_.max_rows);
  TROUPE_CHECK(batch.positions.size() == batch.tokens.size());
  TROUPE_CHECK(batch.snapshots.empty() || batch.snapshots.size() == batch.tokens.size());
  TROUPE_CHECK(batch.kept_inputs.empty() || batch.kept_inputs.size() == batch.tokens.size());
  TROUPE_CHECK(std::ssize(batch.block_tables) <= max_table_entries_);
  for (const BlockId block : batch.block_tables) {
    TROUPE_CHECK(block >= 0 && block < limits_.num_blocks);
  }
  rows_.clear();
  max_token_ = 0;
  max_position_ = 0;
  for (const Segment& segment : batch.segments) add_rows(segment, batch);
  TROUPE_CHECK(rows_.size() == batch.tokens.size());
  list_work(batch.segments);
  queue.upload<RowInput>(rows_, device_rows_.get());
  num_segments_ = static_cast<int>(batch.segments.size());
  if (device_segments_) queue.upload(batch.segments, device_segments_.get());
  queue.upload<Segment>(work_, device_work_.get());
  queue.upload(batch.block_tables, device_tables_.get());
}

void StepInputs::add_rows(const Segment& segment, const Batch& batch) {
  const int end = segment.first_position + segment.num_rows;
  TROUPE_CHECK(segment.first_row == num_rows() && segment.num_rows > 0);
  TROUPE_CHECK(segment.first_row + segment.num_rows <= std::ssize(batch.tokens));
  TROUPE_CHECK(segment.first_position >= 0 && segment.table_offset >= 0);
  TROUPE_CHECK(segment.table_offset + table_.size(divide_up(end, block_size_)) <=
               std::ssize(batch.block_tables));
  for (int position = segment.first_position; position < end; ++position) {
    const TokenId token = batch.tokens[rows_.size()];
    TROUPE_CHECK(token >= 0 && batch.positions[rows_.size()] == position);
    const int snapshot = batch.snapshots.empty() ? -1 : batch.snapshots[rows_.size()];
    TROUPE_CHECK(snapshot + table_.state_width <= std::ssize(batch.block_tables));
    const int kept = batch.kept_inputs.empty() ? -1 : batch.kept_inputs[rows_.size()];
    TROUPE_CHECK(kept < limits_.max_segments);
    const int type = segment.second_start > 0 && position >= segment.second_start ? 1 : 0;
    rows_.push_back({token, position, segment.table_offset, snapshot, kept, type});
    max_token_ = std::max(max_token_, token);
  }
  max_position_ = std::max(max_position_, end - 1);
}

void StepInputs::list_work(std::span<const Segment> segments) {
  work_.clear();
  for (const Segment& segment : segments) {
    if (segment.num_rows == 1) work_.push_back(segment);
  }
  num_singles_ = static_cast<int>(work_.size());
  for (const Segment& segment : segments) {
    if (segment.num_rows == 1) continue;
    for (int row = 0; row < segment.num_rows; row += prefill_tile_rows) {
      work_.push_back({.first_row = segment.first_row + row,
                       .num_rows = std::min(prefill_tile_rows, segment.num_rows - row),
                       .first_position = segment.first_position + row,
                       .table_offset = segment.table_offset});
    }
  }
  // The longest tiles start first, so that the short ones fill the gaps at the end.
  std::ranges::sort(std::span(work_).subspan(num_singles_), std::greater(),
                    &Segment::first_position);
}

}  // namespace troupe::cuda
