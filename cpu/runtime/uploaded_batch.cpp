#include "cpu/runtime/uploaded_batch.hpp"

#include "core/support/arithmetic.hpp"
#include "core/support/check.hpp"

namespace troupe::cpu {

UploadedBatch::UploadedBatch(const BlockStore& blocks, const StepLimits& limits)
    : blocks_(blocks), max_rows_(limits.max_rows) {
  tokens_.reserve(max_rows_);
  positions_.reserve(max_rows_);
  token_types_.reserve(max_rows_);
  segments_.reserve(limits.max_segments);
  block_tables_.reserve(limits.max_table_entries(blocks.shape()));
  snapshots_.reserve(max_rows_);
  row_tables_.reserve(max_rows_);
}

void UploadedBatch::assign(const Batch& batch) {
  TROUPE_CHECK(std::ssize(batch.tokens) <= max_rows_);
  TROUPE_CHECK(batch.positions.size() == batch.tokens.size());
  TROUPE_CHECK(batch.snapshots.empty() || batch.snapshots.size() == batch.tokens.size());
  tokens_.assign(batch.tokens.begin(), batch.tokens.end());
  positions_.assign(batch.positions.begin(), batch.positions.end());
  segments_.assign(batch.segments.begin(), batch.segments.end());
  block_tables_.assign(batch.block_tables.begin(), batch.block_tables.end());
  snapshots_.assign(batch.snapshots.begin(), batch.snapshots.end());
  for (const BlockId block : block_tables_) TROUPE_CHECK(blocks_.has(block));
  for (const std::int32_t offset : snapshots_) {
    TROUPE_CHECK(offset < 0 ||
                 offset + blocks_.shape().table.state_width <= std::ssize(block_tables_));
  }
  row_tables_.clear();
  token_types_.clear();
  for (const Segment& segment : segments_) add_rows(segment);
  TROUPE_CHECK(row_tables_.size() == tokens_.size());
}

void UploadedBatch::add_rows(const Segment& segment) {
  const CacheShape& shape = blocks_.shape();
  const int entries =
      shape.table.size(divide_up(segment.first_position + segment.num_rows, shape.block_size));
  TROUPE_CHECK(segment.first_row == std::ssize(row_tables_) && segment.first_position >= 0);
  TROUPE_CHECK(segment.num_rows > 0 && segment.first_row + segment.num_rows <= num_rows());
  TROUPE_CHECK(segment.table_offset >= 0);
  TROUPE_CHECK(segment.table_offset + entries <= std::ssize(block_tables_));
  for (int row = 0; row < segment.num_rows; ++row) {
    TROUPE_CHECK(positions_[segment.first_row + row] == segment.first_position + row);
    row_tables_.push_back(block_tables() + segment.table_offset);
    const int second_start = segment.second_start;
    token_types_.push_back(second_start > 0 && segment.first_position + row >= second_start ? 1
                                                                                            : 0);
  }
}

}  // namespace troupe::cpu
