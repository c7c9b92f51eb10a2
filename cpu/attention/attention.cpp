#include "cpu/attention/attention.hpp"

#include <algorithm>
#include <limits>
#include <numbers>

#include "cpu/attention/attention_tile.hpp"

namespace troupe::cpu {
namespace {

// With fewer bundles than this for each thread, whole bundles would leave threads idle.
constexpr int min_bundles_per_thread = 4;
// Enough to run 32 heads by tile at 120,000 positions.
constexpr std::int64_t partials_bytes = 32 << 20;

void clear(Partial* partials, int count) {
  for (int index = 0; index < count; ++index) partials[index].weight = 0;
}

}  // namespace

/// One layer's attention.
class Attention::Call {
 public:
  Call(const KvCache& cache, const Rows& qkv, int layer, AttentionOptions options, const Rows& out)
      : cache_(cache),
        qkv_(qkv),
        out_(out),
        options_(options),
        layer_(layer),
        head_size_(cache.shape().head_size),
        group_(cache.shape().num_heads / cache.shape().num_kv_heads) {}

  /// The tiles that any of the bundle's queries sees.
  Range tiles_of(const Bundle& bundle) const {
    Range seen = seen_by(row_of(bundle, 0));
    for (const QueryRow* row = &row_of(bundle, 0);
         row <= &row_of(bundle, bundle.queries.size() - 1); ++row) {
      seen = seen.joined(seen_by(*row));
    }
    return {seen.first / tile_positions, divide_up(seen.end, tile_positions)};
  }

  /// Sets `totals`, one for each query, to the fold of `tiles`. Prefetches the start of
  /// `following`, which is the bundle that this thread is the likeliest to do next.
  void attend(const Bundle& bundle, Range tiles, const Bundle& following, Partial* totals) const {
    const int count = bundle.queries.size();
    alignas(cache_line_bytes) float queries[max_bundle_queries * query_stride];
    Range seen[max_bundle_queries];
    for (int index = 0; index < count; ++index) {
      scale_query(head_of(qkv_, bundle, index), queries + index * query_stride);
      seen[index] = seen_by(row_of(bundle, index));
    }
    clear(totals, count);
    const int end_tile = tiles_of(bundle).end;
    const std::byte* strips[tile_strips];
    const std::byte* next_strips[tile_strips];
    TileScales scales;
    Reading next = reading_at(bundle, tiles.first, 0);
    find_strips(bundle, next, next_strips);
    while (next.tile < tiles.end) {
      const auto [tile, readers] = next;
      std::ranges::copy(next_strips, strips);
      next = readers.end < count ? reading_at(bundle, tile, readers.end)
                                 : reading_at(bundle, tile + 1, 0);
      if (next.tile < end_tile) {
        find_strips(bundle, next, next_strips);
      } else {
        find_strips(following, reading_at(following, tiles_of(following).first, 0), next_strips);
      }
      attend_tile({queries + readers.first * query_stride, seen + readers.first, readers.size(),
                   tile * tile_positions, head_size_, cache_.dtype(), strips, next_strips,
                   find_scales(strips, scales)},
                  totals + readers.first);
    }
  }

  void finish(const Bundle& bundle, const Partial* totals) const {
    for (int index = 0; index < bundle.queries.size(); ++index) {
      finish_partial(totals[index], head_size_, head_of(out_, bundle, index));
    }
  }

 private:
  /// One reading of a tile, and those of a bundle's queries that it serves.
  struct Reading {
    int tile;
    Range queries;
  };

  /// A shared tile is read once for all. Any other is read for each row, from the row's own blocks.
  Reading reading_at(const Bundle& bundle, int tile, int first) const {
    const int count = bundle.queries.size();
    const int row_end = first + group_ - (bundle.queries.first + first) % group_;
    return {tile, {first, tile < bundle.shared_tiles ? count : std::min(row_end, count)}};
  }

  const QueryRow& row_of(const Bundle& bundle, int index) const {
    return bundle.rows[(bundle.queries.first + index) / group_];
  }

  Range seen_by(const QueryRow& row) const {
    const int end = row.position + 1;
    return {options_.window > 0 ? std::max(0, end - options_.window) : 0, end};
  }

  float* head_of(const Rows& rows, const Bundle& bundle, int index) const {
    const int head = bundle.kv_head * group_ + (bundle.queries.first + index) % group_;
    return rows[row_of(bundle, index).row] + head * head_size_;
  }

  void scale_query(const float* __restrict from, float* __restrict to) const {
    const float scale = options_.scale * std::numbers::log2e_v<float>;
    for (int line = 0; line < head_size_; line += line_floats) {
      for (int at = 0; at < line_floats; ++at) to[line + at] = from[line + at] * scale;
    }
  }

  /// The last strip stands in for those past the end, so that prefetching them is harmless.
  void find_strips(const Bundle& bundle, const Reading& reading, const std::byte** strips) const {
    const QueryRow& row = row_of(bundle, reading.queries.end - 1);
    for (int strip = 0; strip < tile_strips; ++strip) {
      const int position = reading.tile * tile_positions + strip * strip_positions;
      strips[strip] =
          cache_.strip(row.table, std::min(position, row.position), layer_, bundle.kv_head);
    }
  }

  /// Fills and returns `scales`, unless the layer has none.
  const TileScales* find_scales(const std::byte* const* strips, TileScales& scales) const {
    if (!cache_.has_exponents(layer_)) return nullptr;
    for (int strip = 0, at = 0; strip < tile_strips; ++strip) {
      for (const auto [key, value] : cache_.exponents(strips[strip])) {
        scales.keys[at] = key == KvExponents::overflow ? std::numeric_limits<float>::quiet_NaN()
                                                       : two_to_the(key);
        scales.values[at++] = two_to_the(value);
      }
    }
    return &scales;
  }

  const KvCache& cache_;
  Rows qkv_;
  Rows out_;
  AttentionOptions options_;
  int layer_;
  int head_size_;
  int group_;
};

Attention::Attention(const KvCache& cache, const StepLimits& limits, ThreadPool& pool)
    : cache_(cache),
      pool_(pool),
      plan_(cache.shape(), limits),
      partials_(partials_bytes, Pages::small) {}

void Attention::run(const Rows& qkv, int layer, const AttentionOptions& options, const Rows& out) {
  const Call call(cache_, qkv, layer, options, out);
  const std::int64_t bundles = std::ssize(plan_.bundles());
  const bool too_few = pool_.size() > 1 && bundles < min_bundles_per_thread * pool_.size();
  const bool fits =
      bundles * plan_.most_tiles() * plan_.most_queries() * sizeof(Partial) <= partials_bytes;
  if (too_few && plan_.most_tiles() > 1 && fits) {
    run_by_tile(call);
  } else {
    run_by_bundle(call);
  }
}

void Attention::run_by_bundle(const Call& call) {
  const std::span<const Bundle> bundles = plan_.bundles();
  const int count = static_cast<int>(bundles.size());
  pool_.run(count, [&](int index, int) {
    const Bundle& bundle = bundles[index];
    Partial totals[max_bundle_queries];
    call.attend(bundle, call.tiles_of(bundle), bundles[std::min(index + 1, count - 1)], totals);
    call.finish(bundle, totals);
  });
}

void Attention::run_by_tile(const Call& call) {
  const std::span<const Bundle> bundles = plan_.bundles();
  const int count = static_cast<int>(bundles.size());
  const auto partials_of = [&](int index, int tile) {
    return partials_.data<Partial>() + (index * plan_.most_tiles() + tile) * plan_.most_queries();
  };
  pool_.run(count * plan_.most_tiles(), [&](int task, int) {
    const int index = task / plan_.most_tiles();
    const int tile = task % plan_.most_tiles();
    const Range tiles = call.tiles_of(bundles[index]);
    if (tile < tiles.first || tile >= tiles.end) return;
    call.attend(bundles[index], {tile, tile + 1}, bundles[std::min(index + 1, count - 1)],
                partials_of(index, tile));
  });
  pool_.run(count, [&](int index, int) {
    const Bundle& bundle = bundles[index];
    const Range tiles = call.tiles_of(bundle);
    Partial* totals = partials_of(index, tiles.first);
    for (int tile = tiles.first + 1; tile < tiles.end; ++tile) {
      for (int query = 0; query < bundle.queries.size(); ++query) {
        fold_partial(partials_of(index, tile)[query], cache_.shape().head_size, totals[query]);
      }
    }
    call.finish(bundle, totals);
  });
}

}  // namespace troupe::cpu
