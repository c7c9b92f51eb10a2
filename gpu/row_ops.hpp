// The ops on a GPU that need only their buffers' rows: norms, sums, products and gathering.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "gpu/buffers.hpp"
#include "gpu/runtime/queue.hpp"
#include "gpu/weights.hpp"

namespace troupe::cuda {

class RowOps {
 public:
  RowOps(Buffers& buffers, Queue& queue);

  void add_norm(Buffer residual, std::optional<Buffer> delta, const LoadedNorm& norm, Buffer out,
                int rows);
  void normalize(Buffer buffer, const LoadedNorm& norm, int rows);
  void combine(Buffer into, Buffer other, const Combination& how, int rows);
  void gather(Buffer in, std::span<const std::int32_t> rows, Buffer out);
  void average(Buffer in, std::span<const RowRun> runs, Buffer out);

 private:
  DType dtype_;
  Buffers& buffers_;
  Queue& queue_;
  DeviceArray<std::int32_t> gather_sources_;
  DeviceArray<RowRun> averaged_runs_;
};

}  // namespace troupe::cuda
