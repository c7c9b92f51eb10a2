// The ops on the keys and values in a GPU's cache.
#pragma once

#include <optional>
#include <vector>

#include "gpu/attention/planned_attention.hpp"
#include "gpu/buffers.hpp"
#include "gpu/cache_blocks.hpp"
#include "gpu/kernels/attention_kernels.hpp"
#include "gpu/runtime/fast_paths.hpp"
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

  /// Checks the fast path of attention at each shape of layer, and chooses the kernels.
  KvCache(const CacheBlocks& blocks, DType dtype, const StepInputs& inputs,
          const AttentionRoom& room, FastPaths& fast_paths, Buffers& buffers, Queue& queue);

  /// Only a latent layer has `latents`.
  void store(Buffer qkv, std::optional<Buffer> latents, const HeadWeights& weights, int layer,
             int rows);
  /// `sinks` stands for those of the options, and may be null.
  void attend(Buffer qkv, int layer, const AttentionOptions& options, const LoadedVector* sinks,
              Buffer out, int rows);
  /// Plans the uploaded step for the attention that graphs hold.
  void prepare_replay();

 private:
  PagedLayer paged(int layer) const;
  /// Checks that the buffer and the rows are those of the layer and the step.
  PagedLayer paged(int layer, Buffer qkv, int rows) const;

  const CacheBlocks& blocks_;
  DType dtype_;
  const StepInputs& inputs_;
  Buffers& buffers_;
  Queue& queue_;
  std::vector<PlannedAttention> attention_;
  std::vector<int> attention_of_layer_;
};

}  // namespace troupe::cuda
