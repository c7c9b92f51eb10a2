// The ops on the recurrent state in a GPU's cache.
#pragma once

#include <vector>

#include "gpu/buffers.hpp"
#include "gpu/cache_blocks.hpp"
#include "gpu/kernels/state_kernels.hpp"
#include "gpu/runtime/queue.hpp"
#include "gpu/step_inputs.hpp"
#include "gpu/weights.hpp"

namespace troupe::cuda {

class StateCache {
 public:
  StateCache(const CacheBlocks& blocks, const StepInputs& inputs, Buffers& buffers, Queue& queue);

  void convolve(Buffer in, const LoadedConvolution& convolution, int layer, Buffer out, int rows);
  void scan(Buffer qkv, Buffer gates, const LoadedScan& scan, int layer, Buffer out, int rows);

 private:
  /// Checks that the layer has room for these units, and that the rows are the step's.
  PagedState paged(int layer, int num_units, int unit_floats, int rows) const;

  const CacheBlocks& blocks_;
  const StepInputs& inputs_;
  Buffers& buffers_;
  Queue& queue_;
  std::vector<DeviceArray<CachePlace>> places_;  ///< Of each unit of each layer.
};

}  // namespace troupe::cuda
