// The cache's blocks on a GPU, which hold every layer's keys, values and state.
#pragma once

#include <cstddef>
#include <span>

#include "gpu/runtime/queue.hpp"
#include "model/device/device.hpp"

namespace troupe::cuda {

class CacheBlocks {
 public:
  CacheBlocks(CacheShape shape, int num_blocks, Queue& queue);

  const CacheShape& shape() const { return shape_; }
  /// [blocks, block bytes]. Not initialized: no kernel reads what its layer has not written.
  std::byte* data() const { return blocks_.get(); }

  void copy(std::span<const BlockCopy> copies);

 private:
  CacheShape shape_;
  int num_blocks_;
  Queue& queue_;
  DeviceArray<BlockCopy> copies_;
  DeviceArray<std::byte> blocks_;
};

}  // namespace troupe::cuda
