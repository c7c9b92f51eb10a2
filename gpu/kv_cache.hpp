// The paged KV cache on a GPU, and the ops that use it.
#pragma once

#include <cstdint>
#include <span>

#include "gpu/kernels/attention_kernels.hpp"
#include "gpu/runtime/queue.hpp"
#include "gpu/step_inputs.hpp"
#include "gpu/weights.hpp"

namespace troupe::cuda {

class KvCache {
 public:
  /// Over all layers. Throws a SetupError for a head size that the kernels lack.
  static std::int64_t block_bytes(const AttentionShape& shape, DType dtype);

  KvCache(const AttentionShape& shape, DType dtype, int num_blocks, int num_multiprocessors,
          Queue& queue);

  const AttentionShape& shape() const { return shape_; }

  /// `rope` may be null.
  void rope_and_store(const StepInputs& inputs, void* qkv, HeadNorm query_norm, HeadNorm key_norm,
                      const LoadedRope* rope, int layer);
  void attend(const StepInputs& inputs, const void* qkv, int layer, const AttentionOptions& options,
              void* out);
  void copy_blocks(std::span<const BlockCopy> copies);

 private:
  PagedLayer paged(int layer, const StepInputs& inputs) const;

  AttentionShape shape_;
  DType dtype_;
  int num_blocks_;
  int num_multiprocessors_;
  Queue& queue_;
  std::int64_t layer_bytes_;
  DeviceArray<float> partials_;
  DeviceArray<BlockCopy> copies_;
  DeviceArray<std::byte> cache_;  ///< Not initialized: no kernel reads past a sequence's end.
};

}  // namespace troupe::cuda
