#include "cpu/attention/attention_plan.hpp"

#include <algorithm>
#include <limits>

#include "core/support/check.hpp"
#include "cpu/attention/attention_tile.hpp"

namespace troupe::cpu {
namespace {

/// More than any sequence has, and few enough to multiply by a count of rows.
constexpr int all_tiles = std::numeric_limits<int>::max() / tile_positions;

int group_size(const AttentionShape& shape) {
  return shape.num_heads / shape.num_kv_heads;
}

int first_tile(const QueryRow& row) {
  return row.seen.first / tile_positions;
}

Range tiles_of(std::span<const QueryRow> rows) {
  Range seen = rows.front().seen;
  for (const QueryRow& row : rows) seen = seen.joined(row.seen);
  return {seen.first / tile_positions, divide_up(seen.end, tile_positions)};
}

}  // namespace

AttentionPlan::AttentionPlan(const CacheShape& cache, const KvLayer& layer,
                             const StepLimits& limits)
    : layer_(layer), table_(cache.table), block_size_(cache.block_size) {
  const std::int64_t queries = std::int64_t{limits.max_rows} * group_size(layer.shape);
  rows_.reserve(limits.max_rows);
  bundles_.reserve(layer.shape.num_kv_heads * (limits.max_segments + queries / max_bundle_queries));
}

bool AttentionPlan::serves(const KvLayer& layer) const {
  return layer.place.column == layer_.place.column &&
         layer.shape.num_heads == layer_.shape.num_heads &&
         layer.shape.num_kv_heads == layer_.shape.num_kv_heads;
}

void AttentionPlan::make(std::span<const Segment> segments, const BlockId* block_tables,
                         Sight sight) {
  const int window = sight.window;
  TROUPE_CHECK(window >= 0);
  rows_.clear();
  bundles_.clear();
  most_tiles_ = 0;
  most_queries_ = 0;
  const auto add_rows = [&](const Segment& segment) {
    TROUPE_CHECK(rows_.size() + segment.num_rows <= rows_.capacity());  // Bundles point into it.
    for (int row = 0; row < segment.num_rows; ++row) {
      const int end =
          segment.first_position + (sight.is_bidirectional ? segment.num_rows : row + 1);
      const Range seen{window > 0 ? std::max(0, end - window) : 0, end};
      rows_.push_back({segment.first_row + row, seen, block_tables + segment.table_offset});
    }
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
  sight_ = sight;
}

/// Sorting by blocks brings together siblings, and also strangers who found the same cached prefix.
void AttentionPlan::add_decodes(std::span<QueryRow> rows) {
  std::ranges::sort(rows, [this](const QueryRow& first, const QueryRow& second) {
    return comes_before(first, second);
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
    add_bundles(rows.first(count), first_tile(rows.front()) + shared);
    rows = rows.subspan(count);
  }
}

void AttentionPlan::add_bundles(std::span<const QueryRow> rows, int shared_tiles) {
  const int group = group_size(layer_.shape);
  const int queries = static_cast<int>(rows.size()) * group;
  for (int kv_head = 0; kv_head < layer_.shape.num_kv_heads; ++kv_head) {
    for (int first = 0; first < queries; first += max_bundle_queries) {
      const Range range{first, std::min(first + max_bundle_queries, queries)};
      const Range tiles = tiles_of(rows.first(divide_up(range.end, group)).subspan(first / group));
      bundles_.push_back({rows.data(), kv_head, range, tiles, shared_tiles});
      most_tiles_ = std::max(most_tiles_, tiles.size());
      most_queries_ = std::max(most_queries_, range.size());
    }
  }
}

BlockId AttentionPlan::block_at(const QueryRow& row, int index) const {
  return row.table[table_.size(index) + layer_.place.column];
}

/// Those that are filled, from the row's first tile on. Before it, all tables may look alike.
Range AttentionPlan::whole_blocks_of(const QueryRow& row) const {
  return {first_tile(row) * tile_positions / block_size_, row.seen.end / block_size_};
}

/// For rows with the same first tile: where their whole blocks differ, or those of one end.
int AttentionPlan::first_difference(const QueryRow& first, const QueryRow& second) const {
  const int end = std::min(whole_blocks_of(first).end, whole_blocks_of(second).end);
  int index = whole_blocks_of(first).first;
  while (index < end && block_at(first, index) == block_at(second, index)) ++index;
  return index;
}

bool AttentionPlan::comes_before(const QueryRow& first, const QueryRow& second) const {
  if (first_tile(first) != first_tile(second)) return first_tile(first) < first_tile(second);
  const int index = first_difference(first, second);
  if (index == whole_blocks_of(second).end) return false;
  return index == whole_blocks_of(first).end || block_at(first, index) < block_at(second, index);
}

int AttentionPlan::tiles_in_common(const QueryRow& first, const QueryRow& second) const {
  if (first_tile(first) != first_tile(second)) return 0;
  const int end_tile = first_difference(first, second) * block_size_ / tile_positions;
  return std::max(0, end_tile - first_tile(first));
}

}  // namespace troupe::cpu
