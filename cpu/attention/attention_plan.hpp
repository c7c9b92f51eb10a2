// Sorts a step's queries into bundles that read the same keys and values.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cpu/runtime/arithmetic.hpp"
#include "model/device/device.hpp"

namespace troupe::cpu {

/// Four register tiles or more reuse each tile of KV, and all their state stays in the near caches.
inline constexpr int max_bundle_queries = 48;

/// What a row attends to; see AttentionOptions.
struct Sight {
  int window = 0;
  bool is_bidirectional = false;

  bool operator==(const Sight&) const = default;
};

struct QueryRow {
  int row;     ///< Of the step.
  Range seen;  ///< The positions that it attends to.
  const BlockId* table;
};

/// Some queries of one KV head: from a segment's rows, or from sequences with a common prefix.
struct Bundle {
  const QueryRow* rows;
  int kv_head;
  Range queries;     ///< Query q is head q % group size of rows[q / group size].
  Range tiles;       ///< Those that any of the queries sees.
  int shared_tiles;  ///< The tiles below this are in the same blocks for every row.
};

/// One plan serves all the layers that have the same heads and the same column of the tables.
class AttentionPlan {
 public:
  AttentionPlan(const CacheShape& cache, const KvLayer& layer, const StepLimits& limits);

  bool serves(const KvLayer& layer) const;

  /// Allocates nothing. `block_tables` must outlive the bundles.
  void make(std::span<const Segment> segments, const BlockId* block_tables, Sight sight);
  bool is_made_for(Sight sight) const { return sight_ == sight; }
  void forget() { sight_.reset(); }

  std::span<const Bundle> bundles() const { return bundles_; }
  int most_tiles() const { return most_tiles_; }
  int most_queries() const { return most_queries_; }

 private:
  void add_decodes(std::span<QueryRow> rows);
  void add_bundles(std::span<const QueryRow> rows, int shared_tiles);
  BlockId block_at(const QueryRow& row, int index) const;
  Range whole_blocks_of(const QueryRow& row) const;
  int first_difference(const QueryRow& first, const QueryRow& second) const;
  bool comes_before(const QueryRow& first, const QueryRow& second) const;
  int tiles_in_common(const QueryRow& first, const QueryRow& second) const;

  KvLayer layer_;
  TableShape table_;
  int block_size_;
  std::optional<Sight> sight_;
  std::vector<QueryRow> rows_;
  std::vector<Bundle> bundles_;
  int most_tiles_ = 0;    ///< Of any bundle.
  int most_queries_ = 0;  ///< Likewise.
};

}  // namespace troupe::cpu
