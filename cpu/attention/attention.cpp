#include "cpu/attention/attention.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/support/check.hpp"
#include "cpu/attention/attention_tile.hpp"
#include "cpu/attention/tile_reader.hpp"

namespace troupe::cpu {
namespace {

// With fewer bundles than this for each thread, whole bundles would leave threads idle.
constexpr int min_bundles_per_thread = 4;
// Enough to run 32 heads by tile at 120,000 positions.
constexpr std::int64_t max_partials = 32 << 10;

void clear(Partial* partials, int count) {
  for (int index = 0; index < count; ++index) partials[index].weight = 0;
}

}  // namespace

/// One layer's attention.
class Attention::Call {
 public:
  Call(const KvCache& cache, const AttentionJob& job)
      : job_(job),
        reader_(cache.heads_of(job.layer), cache.shape_of(job.layer)),
        head_size_(cache.shape_of(job.layer).head_size),
        group_(cache.shape_of(job.layer).num_heads / cache.shape_of(job.layer).num_kv_heads) {}

  int head_size() const { return head_size_; }

  /// Sets `totals`, one for each query, to the fold of `tiles`. Prefetches the start of
  /// `following`, which is the bundle that this thread is the likeliest to do next.
  void attend(const Bundle& bundle, Range tiles, const Bundle& following, std::byte* room,
              Partial* totals) const {
    const int count = bundle.queries.size();
    alignas(cache_line_bytes) float queries[max_bundle_queries * query_stride];
    Range seen[max_bundle_queries];
    for (int index = 0; index < count; ++index) {
      scale_query(head_of(job_.qkv, bundle, index), queries + index * query_stride);
      seen[index] = row_of(bundle, index).seen;
    }
    clear(totals, count);
    OpenTile open;
    Reading next = reading_at(bundle, tiles.first, 0);
    TilePlace next_place = find(bundle, next);
    while (next.tile < tiles.end) {
      const auto [tile, readers] = next;
      reader_.open(next_place, room, open);
      next = readers.end < count ? reading_at(bundle, tile, readers.end)
                                 : reading_at(bundle, tile + 1, 0);
      next_place = next.tile < bundle.tiles.end
                       ? find(bundle, next)
                       : find(following, reading_at(following, following.tiles.first, 0));
      attend_tile(
          {queries + readers.first * query_stride, seen + readers.first, readers.size(),
           tile * tile_positions, head_size_, reader_.dtype(), open.keys.data(), open.values.data(),
           reader_.fetches(open, next_place), open.has_scales ? &open.scales : nullptr},
          totals + readers.first);
    }
  }

  void finish(const Bundle& bundle, Partial* totals) const {
    for (int index = 0; index < bundle.queries.size(); ++index) {
      Partial& total = totals[index];
      // With no weight, the scores overflowed. A sink must not make a number of that.
      if (!job_.sinks.empty() && total.weight != 0) {
        const float sink = job_.sinks[head_at(bundle, index)] * std::numbers::log2e_v<float>;
        total.weight += std::exp2(sink - total.max_score);
      }
      finish_partial(total, head_size_, head_of(job_.out, bundle, index));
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

  int head_at(const Bundle& bundle, int index) const {
    return bundle.kv_head * group_ + (bundle.queries.first + index) % group_;
  }

  float* head_of(const Rows& rows, const Bundle& bundle, int index) const {
    return rows[row_of(bundle, index).row] + head_at(bundle, index) * head_size_;
  }

  void scale_query(const float* __restrict from, float* __restrict to) const {
    const float scale = job_.scale * std::numbers::log2e_v<float>;
    for (int line = 0; line < head_size_; line += line_floats) {
      for (int at = 0; at < line_floats; ++at) to[line + at] = from[line + at] * scale;
    }
  }

  TilePlace find(const Bundle& bundle, const Reading& reading) const {
    return reader_.find(row_of(bundle, reading.queries.end - 1), bundle.kv_head, reading.tile);
  }

  AttentionJob job_;
  TileReader reader_;
  int head_size_;
  int group_;
};

Attention::Attention(const KvCache& cache, const UploadedBatch& batch, const StepLimits& limits,
                     ThreadPool& pool)
    : cache_(cache),
      batch_(batch),
      pool_(pool),
      partials_(max_partials * sizeof(Partial), Pages::small),
      rooms_(pool.size() * TileReader::room_bytes, Pages::small) {
  for (const KvLayer& layer : cache.shape().kv_layers) {
    const auto found =
        std::ranges::find_if(plans_, [&](const AttentionPlan& plan) { return plan.serves(layer); });
    plan_of_layer_.push_back(static_cast<int>(found - plans_.begin()));
    if (found == plans_.end()) plans_.emplace_back(cache.shape(), layer, limits);
  }
}

void Attention::forget_plans() {
  for (AttentionPlan& plan : plans_) plan.forget();
}

void Attention::run(const AttentionJob& job) {
  TROUPE_CHECK(job.sinks.empty() || std::ssize(job.sinks) == cache_.shape_of(job.layer).num_heads);
  const Call call(cache_, job);
  const AttentionPlan& plan = plan_for(job);
  const std::int64_t bundles = std::ssize(plan.bundles());
  const bool too_few = pool_.size() > 1 && bundles < min_bundles_per_thread * pool_.size();
  const bool fits = bundles * plan.most_tiles() * plan.most_queries() <= max_partials;
  if (too_few && plan.most_tiles() > 1 && fits) {
    run_by_tile(call, plan);
  } else {
    run_by_bundle(call, plan);
  }
}

const AttentionPlan& Attention::plan_for(const AttentionJob& job) {
  AttentionPlan& plan = plans_[plan_of_layer_[job.layer]];
  const Sight sight{job.window, job.is_bidirectional};
  if (!plan.is_made_for(sight)) plan.make(batch_.segments(), batch_.block_tables(), sight);
  return plan;
}

std::byte* Attention::room_of(int thread) const {
  return rooms_.data() + thread * TileReader::room_bytes;
}

void Attention::run_by_bundle(const Call& call, const AttentionPlan& plan) {
  const std::span<const Bundle> bundles = plan.bundles();
  const int count = static_cast<int>(bundles.size());
  pool_.run(count, [&](int index, int thread) {
    const Bundle& bundle = bundles[index];
    Partial totals[max_bundle_queries];
    call.attend(bundle, bundle.tiles, bundles[std::min(index + 1, count - 1)], room_of(thread),
                totals);
    call.finish(bundle, totals);
  });
}

void Attention::run_by_tile(const Call& call, const AttentionPlan& plan) {
  const std::span<const Bundle> bundles = plan.bundles();
  const int count = static_cast<int>(bundles.size());
  // `nth` counts from the bundle's first tile.
  const auto partials_of = [&](int index, int nth) {
    return partials_.data<Partial>() + (index * plan.most_tiles() + nth) * plan.most_queries();
  };
  pool_.run(count * plan.most_tiles(), [&](int task, int thread) {
    const int index = task / plan.most_tiles();
    const int nth = task % plan.most_tiles();
    const Bundle& bundle = bundles[index];
    if (nth >= bundle.tiles.size()) return;
    call.attend(bundle, Range{nth, nth + 1}.shifted(bundle.tiles.first),
                bundles[std::min(index + 1, count - 1)], room_of(thread), partials_of(index, nth));
  });
  pool_.run(count, [&](int index, int) {
    const Bundle& bundle = bundles[index];
    Partial* totals = partials_of(index, 0);
    for (int nth = 1; nth < bundle.tiles.size(); ++nth) {
      for (int query = 0; query < bundle.queries.size(); ++query) {
        fold_partial(partials_of(index, nth)[query], call.head_size(), totals[query]);
      }
    }
    call.finish(bundle, totals);
  });
}

}  // namespace troupe::cpu
