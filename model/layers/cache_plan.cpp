#include "model/layers/cache_plan.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "core/error.hpp"

namespace troupe {
namespace {

/// Smaller blocks would waste less, but make every table longer.
constexpr double tolerated_waste = 1.0 / 16;

/// Something that a group's blocks hold. A layer's keys and values are one unit.
struct CachedLayer {
  int index = 0;  ///< In one of the shape's two lists.
  StateLayer units;
};

struct GroupContents {
  CacheGroup group;
  std::vector<CachedLayer> layers;

  /// Places the layers one after another, and sets the group's width. Returns the share of its
  /// blocks that stays empty.
  double pack(std::int64_t block_bytes) {
    CachePlace next;
    double used = 0;
    for (auto& [index, units] : layers) {
      if (next.offset + units.unit_bytes > block_bytes) next = {next.column + 1, 0};
      units.first = next;
      next = units.place_of(units.num_units - 1, block_bytes);
      next.offset += units.unit_bytes;
      used += static_cast<double>(units.num_units) * units.unit_bytes;
    }
    group.width = next.column + 1;
    return 1 - used / group.width / block_bytes;
  }
};

/// Tries each run of a group's first layers as a block, if it is no smaller than any unit.
std::int64_t choose_block_bytes(std::vector<GroupContents> groups) {
  std::int64_t largest_unit = 0;
  std::set<std::int64_t, std::greater<>> sizes;
  for (const GroupContents& contents : groups) {
    for (std::int64_t run = 0; const CachedLayer& layer : contents.layers) {
      largest_unit = std::max(largest_unit, layer.units.unit_bytes);
      if (contents.group.kind != CacheGroup::Kind::state)
        sizes.insert(run += layer.units.unit_bytes);
    }
  }
  sizes.insert(largest_unit);
  std::pair<double, std::int64_t> least{1, largest_unit};
  for (const std::int64_t size : sizes) {
    if (size < largest_unit) break;
    double waste = 0;
    for (GroupContents& contents : groups) {
      const double empty = contents.pack(size);
      // A sequence has one state and many rows, so a block of state that is part empty is no loss.
      const bool is_slight =
          contents.group.kind == CacheGroup::Kind::state && empty * contents.group.width < 1;
      if (!is_slight) waste = std::max(waste, empty);
    }
    if (waste <= tolerated_waste) return size;
    if (waste < least.first) least = {waste, size};
  }
  return least.second;
}

class CachePlanner {
 public:
  explicit CachePlanner(const CacheOptions& options) : options_(options) {
    plan_.shape.block_size = options.block_size;
  }

  void add(int layer, const LayerFacts& facts) {
    CacheShape& shape = plan_.shape;
    const CacheSlots slots{static_cast<int>(shape.kv_layers.size()),
                           static_cast<int>(shape.state_layers.size())};
    plan_.slots.push_back(slots);
    for (const StateLayer& state : facts.states) {
      states_.push_back({static_cast<int>(shape.state_layers.size()), state});
      shape.state_layers.push_back(state);
    }
    if (!facts.attention) return;
    if (facts.keeps_nothing && scratch_slot_) {
      plan_.slots.back().kv = *scratch_slot_;
      return;
    }
    if (facts.keeps_nothing) scratch_slot_ = slots.kv;
    shape.kv_layers.push_back({*facts.attention});
    if (facts.kv_source) {
      sources_[slots.kv] = slot_of_layer_.at(*facts.kv_source);
      return;
    }
    slot_of_layer_[layer] = slots.kv;
    const std::int64_t bytes = facts.attention->kv_bytes(options_.kv_dtype) * options_.block_size;
    const int window = facts.window < options_.max_positions ? facts.window : 0;
    by_window_[window].push_back({slots.kv, {1, bytes}});
  }

  CachePlan finish() && {
    if (by_window_.empty())
      throw SetupError("the model has no attention layer, and at least one is needed");
    std::vector<GroupContents> groups;
    for (const auto& [window, layers] : by_window_) {
      const auto kind = window > 0 ? CacheGroup::Kind::window : CacheGroup::Kind::full;
      groups.push_back({{.kind = kind, .window = window}, layers});
    }
    if (!states_.empty()) groups.push_back({{CacheGroup::Kind::state}, states_});
    plan_.shape.block_bytes = choose_block_bytes(groups);
    for (GroupContents& contents : groups) place(contents);
    for (const auto& [reader, source] : sources_)
      plan_.shape.kv_layers[reader].place = plan_.shape.kv_layers[source].place;
    plan_.shape.table = table_shape(plan_.groups);
    return std::move(plan_);
  }

 private:
  void place(GroupContents& contents) {
    CacheShape& shape = plan_.shape;
    contents.pack(shape.block_bytes);
    const int first_column = table_shape(plan_.groups).row_width;
    for (const auto& [index, units] : contents.layers) {
      if (contents.group.kind == CacheGroup::Kind::state) {
        shape.state_layers[index] = units;
      } else {
        shape.kv_layers[index].place = {first_column + units.first.column, units.first.offset};
      }
    }
    plan_.groups.push_back(contents.group);
  }

  CacheOptions options_;
  CachePlan plan_;
  std::map<int, std::vector<CachedLayer>> by_window_;
  std::vector<CachedLayer> states_;
  std::map<int, int> slot_of_layer_;
  std::map<int, int> sources_;  ///< The slot that each shared one reads.
  std::optional<int> scratch_slot_;
};

}  // namespace

CachePlan plan_cache(const ModelConfig& config, Shard shard, const CacheOptions& options,
                     const ModelConfig* drafter) {
  require_divisible(config, shard.size);
  CachePlanner planner(options);
  for (const ModelConfig* model : {&config, drafter}) {
    if (model == nullptr) continue;
    const Shard share = model == drafter ? Shard{} : shard;
    for (const Sublayer& sublayer : model->sublayers)
      planner.add(sublayer.layer, describe_layer(sublayer.spec, *model, share));
  }
  return std::move(planner).finish();
}

}  // namespace troupe
