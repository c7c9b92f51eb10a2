// The device's own copy of a step's inputs, checked once so that no kernel has to.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/runtime/block_store.hpp"
#include "model/device/device.hpp"

namespace troupe::cpu {

class UploadedBatch {
 public:
  UploadedBatch(const BlockStore& blocks, const StepLimits& limits);

  /// Allocates nothing for a batch within the limits.
  void assign(const Batch& batch);

  int num_rows() const { return static_cast<int>(tokens_.size()); }
  std::span<const TokenId> tokens() const { return tokens_; }
  std::span<const std::int32_t> positions() const { return positions_; }
  std::span<const std::int32_t> token_types() const { return token_types_; }
  std::span<const Segment> segments() const { return segments_; }
  const BlockId* block_tables() const { return block_tables_.data(); }
  /// The table of a row's sequence.
  const BlockId* table_of(int row) const { return row_tables_[row]; }
  /// The blocks that take the state just after a row, or null.
  const BlockId* snapshot_of(int row) const {
    return snapshots_.empty() || snapshots_[row] < 0 ? nullptr : block_tables() + snapshots_[row];
  }

 private:
  void add_rows(const Segment& segment);

  const BlockStore& blocks_;
  int max_rows_;
  std::vector<TokenId> tokens_;
  std::vector<std::int32_t> positions_;
  std::vector<std::int32_t> token_types_;
  std::vector<Segment> segments_;
  std::vector<BlockId> block_tables_;
  std::vector<std::int32_t> snapshots_;
  std::vector<const BlockId*> row_tables_;
};

}  // namespace troupe::cpu
