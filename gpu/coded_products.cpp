#include "gpu/coded_products.hpp"

#include <algorithm>

#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {
namespace {

constexpr std::int64_t max_slab_bytes = 64 << 20;
constexpr int max_slab_outputs = 8192;
/// Each slab's products then start at a multiple of 256 bytes, as cuBLASLt assumes.
constexpr int slab_unit = 128;

std::int64_t slab_row_bytes(int inputs) {
  return stride_for(inputs) * size_of(DType::f16);
}

/// The slabs are about equal, so that the last is no sliver.
int slab_outputs(int inputs, int outputs) {
  const std::int64_t fitting = max_slab_bytes / slab_row_bytes(inputs) / slab_unit * slab_unit;
  const int slabs =
      divide_up(outputs, std::clamp<std::int64_t>(fitting, slab_unit, max_slab_outputs));
  return std::min(outputs, round_up(divide_up(outputs, slabs), slab_unit));
}

}  // namespace

void CodedProducts::reserve(const LoadedMatrix& matrix) {
  slab_.reserve(slab_outputs(matrix.inputs, matrix.stacked_outputs) *
                slab_row_bytes(matrix.inputs));
}

void CodedProducts::run(const ProductShape& shape, const CodedWeights& weights, const void* in,
                        std::byte* out) {
  const int stride = stride_for(shape.inputs);
  if (shape.rows <= max_direct_rows) {
    queue_.run(DirectProductArgs{.dtype = dtype_,
                                 .out_dtype = shape.out_dtype,
                                 .rows = shape.rows,
                                 .inputs = shape.inputs,
                                 .in_stride = stride,
                                 .outputs = shape.outputs,
                                 .weights = weights,
                                 .in = in,
                                 .out = out});
    return;
  }
  const int step = slab_outputs(shape.inputs, shape.outputs);
  std::byte* slab = slab_.take(step * slab_row_bytes(shape.inputs));
  for (int first = 0; first < shape.outputs; first += step) {
    const int outputs = std::min(step, shape.outputs - first);
    queue_.run(DecodeSlabArgs{dtype_, first, outputs, shape.inputs, stride, weights, slab});
    matmul_.run({shape.rows, shape.inputs, outputs, shape.out_dtype, shape.outputs}, slab, in,
                out + first * size_of(shape.out_dtype), queue_);
  }
}

}  // namespace troupe::cuda
