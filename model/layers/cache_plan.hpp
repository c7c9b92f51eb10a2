// Sorts a model's layers into cache groups, and packs each group into blocks of one size.
#pragma once

#include <vector>

#include "core/cache_groups.hpp"
#include "model/config.hpp"
#include "model/layers/layer.hpp"

namespace troupe {

struct CacheOptions {
  int block_size = 0;
  int max_positions = 0;  ///< A window this long hides nothing.
  DType kv_dtype = DType::f32;
};

struct CachePlan {
  CacheGroups groups;             ///< For the scheduler. They are the same on every rank.
  CacheShape shape;               ///< For the device.
  std::vector<CacheSlots> slots;  ///< For each sublayer.
};

/// Where all layers are alike, a block spans them all. Otherwise it is the largest that leaves
/// little of any group's blocks empty. A drafter's layers follow the model's, whole on every
/// rank.
CachePlan plan_cache(const ModelConfig& config, Shard shard, const CacheOptions& options,
                     const ModelConfig* drafter = nullptr);

}  // namespace troupe
