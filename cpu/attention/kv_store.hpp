// Takes a step's queries, keys and values through their norms and the rope, and into the cache.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/attention/kv_cache.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "model/device/device.hpp"

namespace troupe::cpu {

struct NewHeads {
  Rows qkv;
  const NormSpec* query_norm = nullptr;  ///< Null for no norm, here and below.
  const NormSpec* key_norm = nullptr;
  Rows rotations;                           ///< [rows, 2 * frequencies], which may be none.
  std::span<const std::int32_t> positions;  ///< [rows]
  std::span<const BlockId* const> tables;   ///< [rows]: the blocks of each row's sequence.
};

/// Device::rope_and_store. What is stored is finite, so a weight of zero hides it. What was
/// not is marked in the exponents.
void store_heads(const NewHeads& heads, KvCache& cache, int layer, ThreadPool& pool);

}  // namespace troupe::cpu
