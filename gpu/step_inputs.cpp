#include "gpu/step_inputs.hpp"

#include <algorithm>

#include "core/support/check.hpp"
#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {

StepInputs::StepInputs(const StepLimits& limits, const CacheShape& shape)
    : limits_(limits),
      block_size_(shape.block_size),
      table_(shape.table),
      max_table_entries_(limits.max_table_entries(shape)),
      device_rows_(device_array<RowInput>(limits.max_rows)),
      device_segments_(device_array<Segment>(table_.state_width > 0 ? limits.max_rows : 0)),
      device_tables_(device_array<BlockId>(max_table_entries_)) {
  rows_.reserve(limits.max_rows);
  segments_.reserve(limits.max_segments);
  if (table_.row_width > 1) {
    device_by_column_ = device_array<BlockId>(round_up(max_table_entries_, table_.row_width));
  }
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
  ++step_;
  segments_.assign(batch.segments.begin(), batch.segments.end());
  if (table_.row_width > 0) order_by_column(batch.block_tables);
  queue.upload<RowInput>(rows_, device_rows_.get());
  if (device_segments_) queue.upload(batch.segments, device_segments_.get());
  queue.upload(batch.block_tables, device_tables_.get());
  if (device_by_column_) queue.upload<BlockId>(by_column_, device_by_column_.get());
}

void StepInputs::list_segments_in(int column, std::vector<Segment>& segments) const {
  segments = segments_;
  for (Segment& segment : segments) {
    segment.table_offset = place_by_column(segment.table_offset + table_.state_width + column);
  }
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

void StepInputs::order_by_column(std::span<const BlockId> tables) {
  const auto entries = static_cast<int>(tables.size());
  by_column_.resize(round_up(entries, table_.row_width));
  for (int first = 0; first < table_.row_width; ++first) {
    int place = place_by_column(first);
    for (int entry = first; entry < entries; entry += table_.row_width) {
      by_column_[place++] = tables[entry];
    }
  }
}

int StepInputs::place_by_column(int entry) const {
  const int width = table_.row_width;
  return entry % width * (static_cast<int>(by_column_.size()) / width) + entry / width;
}

}  // namespace troupe::cuda
