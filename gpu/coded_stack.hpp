// The memory of a quantized matrix, or of a stack of them. Each piece keeps its own codec.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "gpu/kernels/coded_kernels.hpp"
#include "gpu/runtime/queue.hpp"
#include "model/device/device.hpp"

namespace troupe::cuda {

/// Whether any piece is, or the gate.
bool is_quantized(const MatrixSpec& spec);

class CodedStack {
 public:
  /// Adds the next matrix. `remaining` counts this one and those after it.
  void add(const MatrixSpec& spec, int remaining, DType dtype, Queue& queue);
  /// Null until the last matrix is added.
  CodedWeights weights() const { return {pieces_on_gpu_.get(), starts_on_gpu_.get()}; }
  /// Those of all the matrices, on the host.
  const std::vector<CodedPiece>& pieces() const { return pieces_; }

 private:
  std::byte* take(std::int64_t bytes, int remaining);

  std::vector<DeviceArray<std::byte>> chunks_;
  std::byte* free_ = nullptr;  ///< The rest of the last chunk.
  std::int64_t free_bytes_ = 0;
  std::vector<CodedPiece> pieces_;
  std::vector<std::int32_t> starts_{0};
  DeviceArray<CodedPiece> pieces_on_gpu_;
  DeviceArray<std::int32_t> starts_on_gpu_;
};

}  // namespace troupe::cuda
