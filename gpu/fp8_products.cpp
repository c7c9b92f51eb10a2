#include "gpu/fp8_products.hpp"

#include <algorithm>

#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {
namespace {

int spans_of(const FastWeights& weights) {
  return divide_up(weights.inputs, std::int64_t{1} << weights.span_shift);
}

}  // namespace

bool Fp8Products::can_multiply(const FastWeights& weights) const {
  const bool has_whole_spans =
      1 << weights.span_shift == fp8_span && weights.inputs % fp8_span == 0;
  return capability_ == 90 && Matmul::has_fp8_scales() && weights.format == FastFormat::fp8 &&
         weights.outputs % 16 == 0 && (spans_of(weights) == 1 || has_whole_spans);
}

void Fp8Products::prepare(FastMatrix& matrix) {
  const int spans = spans_of(matrix.weights);
  matrix.scales = device_array<float>(std::int64_t{spans} * matrix.weights.outputs);
  queue_.run(ListScalesArgs{matrix.weights, spans, matrix.scales.get()});
  max_inputs_ = std::max(max_inputs_, matrix.weights.inputs);
  reserve_rows(max_rows_);
}

void Fp8Products::reserve_rows(int rows) {
  max_rows_ = std::max(max_rows_, round_up(rows, padded_row_unit));
  codes_.reserve(std::int64_t{max_rows_} * max_inputs_);
  scales_.reserve(std::int64_t{max_rows_} * divide_up(max_inputs_, fp8_span));
}

bool Fp8Products::run(const ProductShape& shape, const FastMatrix& matrix, const void* in,
                      void* out) {
  const int spans = spans_of(matrix.weights);
  ProductShape padded = shape;
  padded.rows = round_up(shape.rows, padded_row_unit);
  padded.scaling = spans > 1 ? Scaling::by_span : Scaling::by_row;
  padded.weight_stride = matrix.weights.layout.bytes;
  std::uint8_t* codes = codes_.take(std::int64_t{padded.rows} * shape.inputs);
  float* scales = scales_.take(std::int64_t{padded.rows} * spans);
  const Factors factors{matrix.weights.rows, codes, matrix.scales.get(), scales};
  if (!matmul_.can_run(padded, factors, queue_)) return false;
  queue_.run(
      RoundRowsArgs{dtype_, shape.rows, padded.rows, shape.inputs, spans > 1, in, codes, scales},
      spans > 1 ? 1 : 0);
  matmul_.run(padded, factors, out, queue_);
  return true;
}

void Fp8Products::release() {
  codes_.release();
  scales_.release();
}

}  // namespace troupe::cuda
