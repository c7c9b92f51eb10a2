#include "cpu/attention/attention_plan.hpp"

#include <algorithm>
#include <limits>

#include "core/support/check.hpp"
#include "cpu/attention/attention_tile.hpp"

namespace troupe::cpu {
namespace {

constexpr int all_tiles = std::numeric_limits<int>::max();

int group_size(const AttentionShape& shape) {
  return shape.num_heads / shape.num_kv_heads;
}

}  // namespace

AttentionPlan::AttentionPlan(const AttentionShape& shape, const StepLimits& limits)
    : shape_(shape) {
  const std::int64_t queries = std::int64_t{limits.max_rows} * group_size(shape);
  rows_.reserve(limits.max_rows);
  bundles_.reserve(shape.num_kv_heads * (limits.max_segments + queries / max_bundle_queries));
}

void AttentionPlan::make(std::span<const Segment> segments, const BlockId* block_tables) {
  rows_.clear();
  bundles_.clear();
  most_tiles_ = 0;
  most_queries_ = 0;
  const auto add_rows = [&](const Segment& segment) {
    TROUPE_CHECK(rows_.size() + segment.num_rows <= rows_.capacity());  // Bundles point into it.
    for (int row = 0; row < segment.num_rows; ++row) {
      rows_.push_back({segment.first_row + row, segment.first_position + row,
                       block_tables + segment.table_offset});
    }
    const int end = segment.first_position + segment.num_rows;
    most_tiles_ = std::max(most_tiles_, divide_up(end, tile_positions));
  };
  for (const Segment& segment : segments) {
    if (segment.num_rows == 1) add_rows(segment);
  }
  add_decodes(rows_);
  for (const Segment& segment : segments) {
    if (segment.num_rows == 1) continue;
    add_rows(segment);
    add_bundles(std::span(rows_).last(segment.num_rows), all_tiles);
  }
}

/// Sorting by blocks brings together siblings, and also strangers who found the same cached prefix.
void AttentionPlan::add_decodes(std::span<QueryRow> rows) {
  std::ranges::sort(rows, [this](const QueryRow& first, const QueryRow& second) {
    return std::ranges::lexicographical_compare(blocks_of(first), blocks_of(second));
  });
  while (!rows.empty()) {
    std::int64_t count = 1;
    int shared = all_tiles;
    // Every row but the first saves reading the shared tiles. One more joins if that saves more.
    for (; count < std::ssize(rows); ++count) {
      const int common = std::min(shared, tiles_in_common(rows.front(), rows[count]));
      if (count * common <= (count - 1) * shared) break;
      shared = common;
    }
    add_bundles(rows.first(count), shared);
    rows = rows.subspan(count);
  }
}

void AttentionPlan::add_bundles(std::span<const QueryRow> rows, int shared_tiles) {
  const int queries = static_cast<int>(rows.size()) * group_size(shape_);
  for (int kv_head = 0; kv_head < shape_.num_kv_heads; ++kv_head) {
    for (int first = 0; first < queries; first += max_bundle_queries) {
      const Range range{first, std::min(first + max_bundle_queries, queries)};
      bundles_.push_back({rows.data(), kv_head, range, shared_tiles});
      most_queries_ = std::max(most_queries_, range.size());
    }
  }
}

/// The blocks that the row sees whole.
std::span<const BlockId> AttentionPlan::blocks_of(const QueryRow& row) const {
  return {row.table, static_cast<std::size_t>((row.position + 1) / shape_.block_size)};
}

int AttentionPlan::tiles_in_common(const QueryRow& first, const QueryRow& second) const {
  const auto blocks = blocks_of(first);
  const auto common = std::ranges::mismatch(blocks, blocks_of(second)).in1 - blocks.begin();
  return static_cast<int>(common * shape_.block_size / tile_positions);
}

}  // namespace troupe::cpu
