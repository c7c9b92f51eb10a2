// The ops on the keys and values in a GPU's cache.
#pragma once

#include <optional>

#include "gpu/buffers.hpp"
#include "gpu/cache_blocks.hpp"
#include "gpu/kernels/attention_kernels.hpp"
#include "gpu/runtime/queue.hpp"
#include "gpu/step_inputs.hpp"
#include "gpu/weights.hpp"

namespace troupe::cuda {

/// What is done to the heads on their way to the cache. Each may be null.
struct HeadWeights {
  const LoadedNorm* query_norm = nullptr;
  const LoadedNorm* key_norm = nullptr;  ///< Or the latent's.
  const LoadedNorm* value_norm = nullptr;
  const LoadedRope* rope = nullptr;
};

class KvCache {
 public:
  /// Throws a SetupError for a head size that the kernels lack.
  static void require_support(const AttentionShape& shape);

  KvCache(const CacheBlocks& blocks, DType dtype, const StepInputs& inputs, int num_multiprocessors,
          Buffers& buffers, Queue& queue);

  /// Only a latent layer has `latents`.
  void store(Buffer qkv, std::optional<Buffer> latents, const HeadWeights& weights, int layer,
             int rows);
  /// `sinks` stands for those of the options, and may be null.
  void attend(Buffer qkv, int layer, const AttentionOptions& options, const LoadedVector* sinks,
              Buffer out, int rows);

 private:
  /// Checks that the buffer and the rows are those of the layer and the step.
  PagedLayer paged(int layer, Buffer qkv, int rows) const;

  const CacheBlocks& blocks_;
  DType dtype_;
  const StepInputs& inputs_;
  int num_multiprocessors_;
  Buffers& buffers_;
  Queue& queue_;
  DeviceArray<float> partials_;
};

}  // namespace troupe::cuda
