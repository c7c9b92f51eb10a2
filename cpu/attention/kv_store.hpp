// Takes a step's queries, keys and values through their norms and the rope, and into the cache.
#pragma once

#include "cpu/attention/kv_cache.hpp"
#include "cpu/attention/rotations.hpp"
#include "cpu/norm/norm.hpp"
#include "cpu/runtime/rows.hpp"
#include "cpu/runtime/thread_pool.hpp"
#include "cpu/runtime/uploaded_batch.hpp"

namespace troupe::cpu {

struct NewHeads {
  Rows qkv;
  const PaddedNorm* query_norm = nullptr;  ///< Null for none, here and below.
  const PaddedNorm* key_norm = nullptr;
  const PaddedNorm* value_norm = nullptr;
  const Rotations* rotations = nullptr;
};

struct NewLatents {
  Rows queries;
  Rows latents;
  const PaddedNorm& norm;
  const Rotations& rotations;
};

/// Where one position of one KV head goes.
struct StripPlace {
  std::byte* strip;
  int position;  ///< Within the strip.
  int head_size;
  bool is_latent;
};

/// Device::rope_and_store. What is stored is finite, so a weight of zero hides it. What was
/// not is marked in the exponents, or in fp8 in the scales.
void store_heads(const NewHeads& heads, const UploadedBatch& batch, const KvCache& cache, int layer,
                 ThreadPool& pool);

/// Device::store_latents, likewise.
void store_latents(const NewLatents& heads, const UploadedBatch& batch, const KvCache& cache,
                   int layer, ThreadPool& pool);

}  // namespace troupe::cpu
