// Sorts a step's queries into bundles that read the same keys and values.
#pragma once

#include <span>
#include <vector>

#include "cpu/runtime/arithmetic.hpp"
#include "model/device/device.hpp"

namespace troupe::cpu {

/// Four register tiles or more reuse each tile of KV, and all their state stays in the near caches.
inline constexpr int max_bundle_queries = 48;

struct QueryRow {
  int row;  ///< Of the step.
  int position;
  const BlockId* table;
};

/// Some queries of one KV head: from a segment's rows, or from sequences with a common prefix.
struct Bundle {
  const QueryRow* rows;
  int kv_head;
  Range queries;     ///< Query q is head q % group size of rows[q / group size].
  int shared_tiles;  ///< The tiles below this are in the same blocks for every row.
};

class AttentionPlan {
 public:
  AttentionPlan(const AttentionShape& shape, const StepLimits& limits);

  /// Allocates nothing. `block_tables` must outlive the bundles.
  void make(std::span<const Segment> segments, const BlockId* block_tables);

  std::span<const Bundle> bundles() const { return bundles_; }
  int most_tiles() const { return most_tiles_; }
  int most_queries() const { return most_queries_; }

 private:
  void add_decodes(std::span<QueryRow> rows);
  void add_bundles(std::span<const QueryRow> rows, int shared_tiles);
  std::span<const BlockId> blocks_of(const QueryRow& row) const;
  int tiles_in_common(const QueryRow& first, const QueryRow& second) const;

  AttentionShape shape_;
  std::vector<QueryRow> rows_;
  std::vector<Bundle> bundles_;
  int most_tiles_ = 0;    ///< Of any bundle.
  int most_queries_ = 0;  ///< Likewise.
};

}  // namespace troupe::cpu
