#include "gpu/weights.hpp"

#include <algorithm>
#include <cstring>

#include "core/support/check.hpp"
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

/// Both biases as one, or nothing if there is neither.
std::vector<float> stack_biases(const MatrixSpec& spec, const LoadedMatrix& matrix) {
  if (spec.bias.empty() && spec.gate_bias.empty()) return {};
  TROUPE_CHECK(spec.bias.empty() || std::ssize(spec.bias) == matrix.outputs);
  TROUPE_CHECK(spec.gate_bias.empty() ||
               (matrix.gated && std::ssize(spec.gate_bias) == matrix.outputs));
  std::vector<float> stacked(matrix.stacked_outputs);
  std::ranges::copy(spec.bias, stacked.begin());
  std::ranges::copy(spec.gate_bias, stacked.begin() + stride_for(matrix.outputs));
  return stacked;
}

std::vector<float> padded(std::vector<float> values) {
  values.resize(stride_for(static_cast<int>(values.size())));
  return values;
}

}  // namespace

LoadedMatrix load(const MatrixSpec& spec, DType dtype, Queue& queue) {
  TROUPE_CHECK(!spec.parts.empty() && spec.parts.front().cols > 0);
  LoadedMatrix matrix{.inputs = static_cast<int>(spec.parts.front().cols),
                      .gated = spec.gate.has_value(),
                      .activation = spec.activation,
                      .embedding_scale = spec.embedding_scale};
  for (const TensorView& part : spec.parts) matrix.outputs += static_cast<int>(part.rows);
  matrix.stacked_outputs = stride_for(matrix.outputs) * (matrix.gated ? 2 : 1);
  matrix.weights =
      queue.zeros<std::byte>(size_of(dtype) * matrix.stacked_outputs * stride_for(matrix.inputs));
  std::int64_t row = 0;
  for (const TensorView& part : spec.parts) {
    upload_rows(part, dtype, row, matrix, queue);
    row += part.rows;
  }
  if (spec.gate) {
    TROUPE_CHECK(spec.gate->rows == matrix.outputs);
    upload_rows(*spec.gate, dtype, stride_for(matrix.outputs), matrix, queue);
  }
  matrix.bias = queue.copy_of(stack_biases(spec, matrix));
  return matrix;
}

LoadedNorm load(const NormSpec& spec, Queue& queue) {
  TROUPE_CHECK(spec.bias.empty() || spec.bias.size() == spec.weight.size());
  TROUPE_CHECK(spec.delta_weight.empty() || spec.delta_weight.size() == spec.weight.size());
  return {.kind = spec.kind,
          .epsilon = spec.epsilon,
          .width = static_cast<int>(spec.weight.size()),
          .weight = queue.copy_of(padded(spec.weight)),
          .bias = queue.copy_of(padded(spec.bias)),
          .delta_weight = queue.copy_of(padded(spec.delta_weight))};
}

LoadedRope load(const RopeSpec& spec, Queue& queue) {
  const std::int64_t frequencies = std::ssize(spec.inverse_frequencies);
  std::vector<float> rotations(2 * frequencies * spec.max_positions);
  for (int position = 0; position < spec.max_positions; ++position) {
    compute_rotation(spec, position, rotations.data() + 2 * frequencies * position);
  }
  return {static_cast<int>(frequencies), spec.max_positions, queue.copy_of(rotations)};
}

}  // namespace troupe::cuda
