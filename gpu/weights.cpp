#include "gpu/weights.hpp"

#include <algorithm>
#include <cstring>

#include "core/support/check.hpp"
#include "gpu/coded_rows.hpp"
#include "gpu/kernels/sizes.hpp"
#include "model/device/convert.hpp"
#include "model/device/rotation.hpp"

namespace troupe::cuda {
namespace {

constexpr std::int64_t batch_bytes = 1 << 20;  // Of rows converted between two uploads.

/// Writes the rows of views in one type, whatever their own type and strides.
class RowConverter {
 public:
  void convert(const TensorView& view, std::int64_t row, DType dtype, std::byte* to) {
    if (view.coded != nullptr) return write_float_row(view, row, dtype, to);
    const std::byte* from = view.col_stride == 1 ? view.at(row, 0) : line_up(view, row);
    if (view.dtype == dtype) {
      std::memcpy(to, from, view.cols * size_of(dtype));
      return;
    }
    wide_.resize(view.cols);
    widen(from, view.dtype, wide_);
    narrow(wide_, dtype, to);
  }

 private:
  const std::byte* line_up(const TensorView& view, std::int64_t row) {
    const std::int64_t size = size_of(view.dtype);
    lined_up_.resize(view.cols * size);
    for (std::int64_t col = 0; col < view.cols; ++col) {
      std::memcpy(lined_up_.data() + col * size, view.at(row, col), size);
    }
    return lined_up_.data();
  }

  std::vector<std::byte> lined_up_;
  std::vector<float> wide_;
};

void upload_rows(const TensorView& view, DType dtype, std::int64_t first_row, LoadedMatrix& matrix,
                 Queue& queue) {
  TROUPE_CHECK(view.cols == matrix.inputs);
  const std::int64_t row_bytes = stride_for(matrix.inputs) * size_of(dtype);
  const std::int64_t batch_rows = std::max<std::int64_t>(batch_bytes / row_bytes, 1);
  RowConverter converter;
  std::vector<std::byte> batch;
  for (std::int64_t first = 0; first < view.rows; first += batch_rows) {
    const std::int64_t count = std::min(batch_rows, view.rows - first);
    batch.resize(count * row_bytes);
    for (std::int64_t row = 0; row < count; ++row) {
      converter.convert(view, first + row, dtype, batch.data() + row * row_bytes);
    }
    queue.upload<std::byte>(batch, matrix.weights.get() + (first_row + first) * row_bytes);
  }
}

/// All but its memory.
LoadedMatrix outline_of(const MatrixSpec& spec) {
  TROUPE_CHECK(!spec.parts.empty() && spec.parts.front().cols > 0);
  LoadedMatrix matrix{.inputs = static_cast<int>(spec.parts.front().cols),
                      .gated = spec.gate.has_value(),
                      .activation = {spec.activation, spec.limit, spec.slope},
                      .embedding_scale = spec.embedding_scale};
  for (const TensorView& part : spec.parts) matrix.outputs += static_cast<int>(part.rows);
  matrix.stacked_outputs = stride_for(matrix.outputs) * (matrix.gated ? 2 : 1);
  return matrix;
}

void upload_matrix(const MatrixSpec& spec, DType dtype, int index, LoadedMatrix& stack,
                   Queue& queue) {
  const LoadedMatrix own = outline_of(spec);
  TROUPE_CHECK(own.outputs == stack.outputs && own.gated == stack.gated);
  TROUPE_CHECK(own.activation == stack.activation);
  TROUPE_CHECK(own.inputs == stack.inputs && (!spec.gate || spec.gate->rows == stack.outputs));
  if (!stack.weights) return stack.coded.add(spec, stack.count - index, dtype, queue);
  const std::int64_t first_row = std::int64_t{index} * stack.stacked_outputs;
  for (std::int64_t row = first_row; const TensorView& part : spec.parts) {
    upload_rows(part, dtype, row, stack, queue);
    row += part.rows;
  }
  if (!spec.gate) return;
  upload_rows(*spec.gate, dtype, first_row + stride_for(stack.outputs), stack, queue);
}

/// `biases` stays empty until some matrix of the stack has one.
void add_biases(const MatrixSpec& spec, int index, const LoadedMatrix& stack,
                std::vector<float>& biases) {
  if (spec.bias.empty() && spec.gate_bias.empty()) return;
  TROUPE_CHECK(spec.bias.empty() || std::ssize(spec.bias) == stack.outputs);
  TROUPE_CHECK(spec.gate_bias.empty() ||
               (stack.gated && std::ssize(spec.gate_bias) == stack.outputs));
  biases.resize(std::int64_t{stack.count} * stack.stacked_outputs);
  const auto own = biases.begin() + std::int64_t{index} * stack.stacked_outputs;
  std::ranges::copy(spec.bias, own);
  std::ranges::copy(spec.gate_bias, own + stride_for(stack.outputs));
}

std::vector<float> padded(std::vector<float> values) {
  values.resize(stride_for(static_cast<int>(values.size())));
  return values;
}

}  // namespace

LoadedMatrix load(int count, const StackSource& source, DType dtype, Queue& queue) {
  TROUPE_CHECK(count > 0);
  LoadedMatrix stack;
  std::vector<float> biases;
  for (int index = 0; index < count; ++index) {
    const MatrixSpec spec = source(index);
    if (index == 0) {
      stack = outline_of(spec);
      stack.count = count;
      // The first matrix decides. After a plain one the room is taken, and any codes are widened.
      const std::int64_t rows =
          is_quantized(spec) ? 0 : std::int64_t{count} * stack.stacked_outputs;
      stack.weights = queue.zeros<std::byte>(size_of(dtype) * rows * stride_for(stack.inputs));
    }
    upload_matrix(spec, dtype, index, stack, queue);
    add_biases(spec, index, stack, biases);
  }
  stack.bias = queue.copy_of(biases);
  return stack;
}

LoadedConvolution load(const ConvolutionSpec& spec, Queue& queue) {
  const auto [channels, taps] = spec.shape;
  TROUPE_CHECK(taps >= 2 && taps <= ConvolutionShape::max_taps);
  TROUPE_CHECK(std::ssize(spec.weight) == channels * taps && std::ssize(spec.bias) == channels);
  return {spec.shape, spec.has_silu, queue.copy_of(spec.weight), queue.copy_of(spec.bias)};
}

LoadedScan load(const ScanSpec& spec, Queue& queue) {
  const int heads = spec.shape.num_heads;
  TROUPE_CHECK(spec.shape.num_key_heads > 0 && heads % spec.shape.num_key_heads == 0);
  TROUPE_CHECK(std::ssize(spec.rate) == heads && std::ssize(spec.dt_bias) == heads);
  TROUPE_CHECK(std::ssize(spec.skip) == (spec.shape.kind == ScanKind::selective ? heads : 0));
  return {spec.shape, queue.copy_of(spec.rate), queue.copy_of(spec.dt_bias),
          queue.copy_of(spec.skip)};
}

LoadedNorm load(const NormSpec& spec, Queue& queue) {
  TROUPE_CHECK(spec.bias.empty() || spec.bias.size() == spec.weight.size());
  TROUPE_CHECK(spec.delta_weight.empty() || spec.delta_weight.size() == spec.weight.size());
  const auto width = static_cast<int>(spec.weight.size());
  TROUPE_CHECK(spec.group_size == 0 || width % spec.group_size == 0);
  return {.kind = spec.kind,
          .epsilon = spec.epsilon,
          .width = width,
          .group_size = spec.group_size > 0 ? spec.group_size : width,
          .residual_scale = spec.residual_scale,
          .replaces_residual = spec.replaces_residual,
          .weight = queue.copy_of(padded(spec.weight)),
          .bias = queue.copy_of(padded(spec.bias)),
          .delta_weight = queue.copy_of(padded(spec.delta_weight))};
}

LoadedRope load(const RopeSpec& spec, Queue& queue) {
  TROUPE_CHECK(spec.query_period > 0);
  const std::int64_t frequencies = std::ssize(spec.inverse_frequencies);
  std::vector<float> rotations(2 * frequencies * spec.max_positions);
  for (int position = 0; position < spec.max_positions; ++position) {
    compute_rotation(spec, position, rotations.data() + 2 * frequencies * position);
  }
  return {static_cast<int>(frequencies), spec.max_positions, spec.query_growth, spec.query_period,
          queue.copy_of(rotations)};
}

}  // namespace troupe::cuda
