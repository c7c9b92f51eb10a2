// How tensor parallelism divides a model's heads and MLP columns among ranks.
#pragma once

#include "model/config.hpp"

namespace troupe {

struct Shard {
  int rank = 0;
  int size = 1;
};

/// A run of heads or of columns.
struct Share {
  int first = 0;
  int count = 0;
};

struct ShardRanges {
  Share heads;
  Share kv_heads;  ///< Ranks share one when there are fewer than ranks.
  Share mlp_columns;
};

/// Throws a SetupError, with the sizes that would work, if the heads cannot be divided.
ShardRanges divide_model(const ModelConfig& config, Shard shard);

}  // namespace troupe
