#include "gpu/coded_products.hpp"

#include <algorithm>
#include <stdexcept>

#include "gpu/kernels/sizes.hpp"
#include "gpu/product_trial.hpp"

namespace troupe::cuda {
namespace {

constexpr std::int64_t max_slab_bytes = 64 << 20;
constexpr int max_slab_outputs = 8192;
/// Each slab's products then start at a multiple of 256 bytes, as cuBLASLt assumes.
constexpr int slab_unit = 128;
/// The fast kernel decodes the weights again for each 16 rows. A slab is decoded once, but moves
/// about as many bytes as four or five readings of the codes do.
constexpr int max_fast_direct_rows = 4 * few_rows;

constexpr const char* cublas_fp8_path = "fp8_cublaslt";

const char* path_of(const FastWeights& weights) {
  return weights.format == FastFormat::fp8 ? "fp8_products" : "4bit_products";
}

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

void CodedProducts::prepare(LoadedMatrix& matrix) {
  slab_.reserve(slab_outputs(matrix.inputs, matrix.stacked_outputs) *
                slab_row_bytes(matrix.inputs));
  matrix.fast = make_fast(matrix, queue_);
  if (matrix.fast) check_fast_paths(matrix);
}

void CodedProducts::run(const ProductShape& shape, const LoadedMatrix& matrix, const void* in,
                        std::byte* out) {
  if (!matrix.fast) return run_simply(shape, matrix, in, out);
  const FastMatrix& fast = *matrix.fast;
  // Logits and a router's scores are in float32 because they bear no rounding. They would also take
  // a kernel of cuBLASLt's that the check has not seen.
  const bool may_round_rows = shape.rows > few_rows && shape.out_dtype == dtype_;
  if (may_round_rows && fast.scales && fast_paths_.serves(cublas_fp8_path) &&
      fp8_products_.run(shape, fast, in, out)) {
    return;
  }
  if (fast_paths_.serves(path_of(fast.weights))) return run_fast(shape, fast.weights, in, out);
  run_simply(shape, matrix, in, out);
}

void CodedProducts::check_fast_paths(LoadedMatrix& matrix) {
  FastMatrix& fast = *matrix.fast;
  const auto compare = [&](int rows, double more_tolerance, const auto& product) {
    const ProductShape shape{rows, matrix.inputs, matrix.stacked_outputs, dtype_};
    ProductTrial trial{dtype_, shape.inputs, fast.weights.outputs, shape.outputs, rows};
    trial.tolerance += more_tolerance;
    compare_products(
        trial, {[&](const std::byte* in, std::byte* out) { product(shape, in, out); }},
        [&](const std::byte* in, std::byte* out) { run_simply(shape, matrix, in, out); }, queue_);
  };
  // Two tiles of rows, of which the second is nearly empty; then rows for slabs.
  constexpr int tiled_rows = few_rows + 3;
  fast_paths_.check(path_of(fast.weights), fast.shape, [&] {
    for (const int rows : {tiled_rows, max_fast_direct_rows + 1}) {
      compare(rows, 0, [&](const ProductShape& shape, const void* in, std::byte* out) {
        run_fast(shape, fast.weights, in, out);
      });
    }
  });
  if (fp8_products_.can_multiply(fast.weights)) {
    const auto prepare_scales = [&] {
      if (!fast.scales) fp8_products_.prepare(fast);
    };
    fast_paths_.check(cublas_fp8_path, fast.shape, [&] {
      prepare_scales();
      fp8_products_.reserve_rows(tiled_rows);
      // FP8's tensor cores keep fewer bits of a sum than float32 has.
      compare(tiled_rows, 0x1p-7, [&](const ProductShape& shape, const void* in, std::byte* out) {
        if (fp8_products_.run(shape, fast, in, out)) return;
        throw std::runtime_error("cuBLASLt has no algorithm");
      });
    });
    fp8_products_.release();
    if (fast_paths_.serves(cublas_fp8_path)) prepare_scales();
  }
  slab_.release();
}

template <class Decode>
void CodedProducts::run_in_slabs(const ProductShape& shape, const void* in, std::byte* out,
                                 Decode decode) {
  const int step = slab_outputs(shape.inputs, shape.outputs);
  std::byte* slab = slab_.take(step * slab_row_bytes(shape.inputs));
  for (int first = 0; first < shape.outputs; first += step) {
    const int outputs = std::min(step, shape.outputs - first);
    decode(first, outputs, slab);
    matmul_.run({shape.rows, shape.inputs, outputs, shape.out_dtype, shape.outputs}, {slab, in},
                out + first * size_of(shape.out_dtype), queue_);
  }
}

void CodedProducts::run_simply(const ProductShape& shape, const LoadedMatrix& matrix,
                               const void* in, std::byte* out) {
  const CodedWeights weights = matrix.coded.weights();
  const int stride = stride_for(shape.inputs);
  if (shape.rows > max_direct_rows) {
    return run_in_slabs(shape, in, out, [&](int first, int outputs, void* slab) {
      queue_.run(DecodeSlabArgs{dtype_, first, outputs, shape.inputs, stride, weights, slab});
    });
  }
  queue_.run(DirectProductArgs{.dtype = dtype_,
                               .out_dtype = shape.out_dtype,
                               .rows = shape.rows,
                               .inputs = shape.inputs,
                               .in_stride = stride,
                               .outputs = shape.outputs,
                               .weights = weights,
                               .in = in,
                               .out = out});
}

void CodedProducts::run_fast(const ProductShape& shape, const FastWeights& weights, const void* in,
                             std::byte* out) {
  const auto variant = static_cast<int>(weights.format);
  if (shape.rows > max_fast_direct_rows) {
    return run_in_slabs(shape, in, out, [&](int first, int outputs, void* slab) {
      queue_.run(WidenSlabArgs{dtype_, first, outputs, weights, slab}, variant);
    });
  }
  const FastProduct product{dtype_, shape.out_dtype, weights, nullptr, shape.outputs, in, out};
  queue_.run(FewRowsArgs{product, shape.rows}, variant);
}

}  // namespace troupe::cuda
