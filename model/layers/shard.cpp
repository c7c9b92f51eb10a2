#include "model/layers/shard.hpp"

#include <algorithm>
#include <cstdint>

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/check.hpp"

namespace troupe {
namespace {

/// Each rank needs as many heads as the next, in whole KV groups or within one group.
bool can_divide(const ModelConfig& config, int size) {
  return config.num_heads % size == 0 &&
         (config.num_kv_heads % size == 0 || size % config.num_kv_heads == 0);
}

[[noreturn]] void refuse_size(const ModelConfig& config, int size) {
  std::vector<int> sizes;
  for (int other = 1; other <= config.num_heads; ++other) {
    if (can_divide(config, other)) sizes.push_back(other);
  }
  throw SetupError(
      fmt::format("--tensor-parallel-size {} does not divide the model's {} heads and {} KV heads; "
                  "the sizes that do are {}",
                  size, config.num_heads, config.num_kv_heads, fmt::join(sizes, ", ")));
}

/// Never empty: where there is less than one each, neighbouring ranks get the same one.
Share share_of(std::int64_t total, Shard shard) {
  const auto first = static_cast<int>(total * shard.rank / shard.size);
  const auto end = static_cast<int>(total * (shard.rank + 1) / shard.size);
  return {first, std::max(end - first, 1)};
}

}  // namespace

ShardRanges divide_model(const ModelConfig& config, Shard shard) {
  TROUPE_CHECK(shard.rank >= 0 && shard.rank < shard.size);
  if (!can_divide(config, shard.size)) refuse_size(config, shard.size);
  if (config.mlp_size < shard.size) {
    throw SetupError(fmt::format("--tensor-parallel-size is {}, but the MLP has only {} columns",
                                 shard.size, config.mlp_size));
  }
  return {.heads = share_of(config.num_heads, shard),
          .kv_heads = share_of(config.num_kv_heads, shard),
          .mlp_columns = share_of(config.mlp_size, shard)};
}

}  // namespace troupe
