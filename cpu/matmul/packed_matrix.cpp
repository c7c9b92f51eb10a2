#include "cpu/matmul/packed_matrix.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <span>
#include <vector>

#include "core/support/check.hpp"
#include "cpu/coded/coded_kernels.hpp"
#include "cpu/coded/pack_codes.hpp"
#include "cpu/matmul/hadamard.hpp"
#include "cpu/matmul/input_gains.hpp"
#include "cpu/matmul/quantize.hpp"
#include "cpu/runtime/arithmetic.hpp"
#include "cpu/runtime/simd.hpp"
#include "model/device/convert.hpp"

namespace troupe::cpu {
namespace {

// Inputs transposed at a time: at most 16 KiB of a panel, which stays in the first-level cache.
constexpr int inputs_per_pass = 128;

template <class T>
T read_unaligned(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

float read_float(const std::byte* from, DType dtype) {
  if (dtype == DType::f32) return read_unaligned<float>(from);
  const std::uint32_t bits = read_unaligned<std::uint16_t>(from);
  return dtype == DType::f16 ? from_f16(bits) : from_bf16(bits);
}

/// Where a column, counted through the left vector and then the right, lies in its pair.
std::int64_t column_offset_bytes(DType dtype, int lanes, int column) {
  if (dtype != DType::bf16) return column * size_of(dtype);
  return (column % lanes * 2 + column / lanes) * size_of(DType::bf16);
}

/// Where one weight lies in its panel, unless that is in int8.
std::int64_t offset_bytes(const PackedMatrix& matrix, int column, int input) {
  if (matrix.encoding == Encoding::pairs)
    return input / 2 * matrix.slice_bytes() + (2 * column + input % 2) * size_of(DType::bf16);
  return input * matrix.slice_bytes() + column_offset_bytes(matrix.dtype, matrix.lanes, column);
}

void add_int8_column(const PackedMatrix& matrix, const std::byte* group, int column, float* sums) {
  const int columns = 2 * matrix.lanes;
  const bool rotated = matrix.encoding == Encoding::rotated;
  const int run = rotated ? 4 : 2;
  for (int first = 0; first < matrix.inputs; first += group_inputs, group += matrix.slice_bytes()) {
    const std::byte* scales = group + columns * group_inputs;
    const float scale =
        read_float(scales + column_offset_bytes(DType::bf16, matrix.lanes, column), DType::bf16);
    float weights[group_inputs];
    for (int at = 0; at < group_inputs; ++at) {
      const std::byte* byte = group + (at / run * columns + column) * run + at % run;
      weights[at] = scale * (rotated ? read_unaligned<std::uint8_t>(byte) - weight_offset
                                     : read_unaligned<std::int8_t>(byte));
    }
    if (rotated) unrotate_weights(weights);
    const int count = std::min(group_inputs, matrix.inputs - first);
    if (matrix.inverse_gains != nullptr) {
      for (int at = 0; at < count; ++at) weights[at] *= matrix.inverse_gains[first + at];
    }
    for (int at = 0; at < count; ++at) sums[first + at] += weights[at];
  }
}

/// What feeds one column of a panel.
struct Source {
  TensorView row;  ///< No rows for a column that only pads.
  float bias = 0;
};

Source find_source(const MatrixSpec& spec, const PackedMatrix& matrix, int panel, int column) {
  std::int64_t output = panel * matrix.panel_outputs() + column % matrix.panel_outputs();
  if (output >= matrix.outputs) return {};
  if (matrix.gated && column < matrix.lanes) {
    return {spec.gate->slice_rows(output, 1), spec.gate_bias.empty() ? 0 : spec.gate_bias[output]};
  }
  const float bias = spec.bias.empty() ? 0 : spec.bias[output];
  const TensorView* part = spec.parts.data();
  for (; output >= part->rows; ++part) output -= part->rows;
  return {part->slice_rows(output, 1), bias};
}

template <class T>
void copy_strided(const std::byte* from, std::int64_t from_step, std::byte* to,
                  std::int64_t to_step, int count) {
#pragma GCC unroll 8
  for (int index = 0; index < count; ++index) {
    std::memcpy(to + index * to_step, from + index * from_step, sizeof(T));
  }
}

/// `to` is the place of the first input, which begins a slice.
void copy_column(const TensorView& row, Range inputs, const PackedMatrix& matrix, std::byte* to) {
  const std::byte* from = row.at(0, inputs.first);
  const std::int64_t from_step = row.col_stride * size_of(row.dtype);
  const std::int64_t to_step = matrix.slice_bytes();
  if (matrix.encoding == Encoding::pairs) {
    for (const int odd : {0, 1}) {
      copy_strided<std::uint16_t>(from + odd * from_step, 2 * from_step,
                                  to + odd * sizeof(std::uint16_t), to_step,
                                  (inputs.size() + 1 - odd) / 2);
    }
  } else if (row.dtype == DType::f32) {
    copy_strided<float>(from, from_step, to, to_step, inputs.size());
  } else if (row.dtype == matrix.dtype) {
    copy_strided<std::uint16_t>(from, from_step, to, to_step, inputs.size());
  } else {
    for (int index = 0; index < inputs.size(); ++index) {
      const float value = read_float(from + index * from_step, row.dtype);
      std::memcpy(to + index * to_step, &value, sizeof(value));
    }
  }
}

/// `to` is zeroed, and gets the weights in the type that they are loaded in.
void pack_panel(const MatrixSpec& spec, const PackedMatrix& matrix, int panel, std::byte* to,
                float* bias) {
  const int columns = 2 * matrix.lanes;
  Source sources[2 * line_floats];
  for (int column = 0; column < columns; ++column) {
    sources[column] = find_source(spec, matrix, panel, column);
    if (bias != nullptr) bias[panel * columns + column] = sources[column].bias;
  }
  for (int first = 0; first < matrix.inputs; first += inputs_per_pass) {
    const Range inputs{first, std::min(first + inputs_per_pass, matrix.inputs)};
    for (int column = 0; column < columns; ++column) {
      if (sources[column].row.rows == 0) continue;
      copy_column(sources[column].row, inputs, matrix, to + offset_bytes(matrix, column, first));
    }
  }
}

/// The panel is in plain f32.
void apply_gains(std::span<const float> gains, int columns, std::byte* panel) {
  auto* weights = reinterpret_cast<float*>(panel);
  for (const float gain : gains) {
    for (int column = 0; column < columns; ++column) *weights++ *= gain;
  }
}

const float* store_inverses(std::span<const float> gains, Arena& arena) {
  if (gains.empty()) return nullptr;
  auto* inverses = arena.allocate<float>(std::ssize(gains));
  std::ranges::transform(gains, inverses, [](float gain) { return 1 / gain; });
  return inverses;
}

PackedMatrix describe(const MatrixSpec& spec) {
  TROUPE_CHECK(!spec.parts.empty());
  const std::int64_t inputs = spec.parts.front().cols;
  DType dtype = spec.gate.value_or(spec.parts.front()).dtype;
  std::int64_t outputs = 0;
  for (const TensorView& part : spec.parts) {
    TROUPE_CHECK(part.cols == inputs);
    outputs += part.rows;
    if (part.dtype != dtype) dtype = DType::f32;
  }
  TROUPE_CHECK(std::min(inputs, outputs) > 0);
  TROUPE_CHECK(std::max(inputs, outputs) < std::numeric_limits<int>::max() / 2);
  TROUPE_CHECK(!spec.gate || (spec.gate->rows == outputs && spec.gate->cols == inputs));
  TROUPE_CHECK(spec.bias.empty() || std::ssize(spec.bias) == outputs);
  TROUPE_CHECK(spec.gate_bias.empty() || std::ssize(spec.gate_bias) == outputs);
  TROUPE_CHECK(spec.input_sizes.empty() || std::ssize(spec.input_sizes) == inputs);
  TROUPE_CHECK(spec.activation != Activation::clamped_silu || spec.gate);
  return {.dtype = dtype,
          .activation = spec.activation,
          .limit = spec.limit,
          .slope = spec.slope,
          .gated = spec.gate.has_value(),
          .outputs = static_cast<int>(outputs),
          .inputs = static_cast<int>(inputs),
          .lanes = vector_lanes()};
}

}  // namespace

int PackedMatrix::num_panels() const {
  return divide_up(outputs, panel_outputs());
}

void PackedMatrix::add_row(int output, float* sums) const {
  if (!coded.empty()) return add_coded_row(coded, output, sums);
  const std::byte* panel = data + output / panel_outputs() * panel_bytes();
  const int column = output % panel_outputs();
  if (is_int8(encoding)) return add_int8_column(*this, panel, column, sums);
  for (int input = 0; input < inputs; ++input) {
    sums[input] += read_float(panel + offset_bytes(*this, column, input), dtype);
  }
}

PackedMatrix pack_matrix(const MatrixSpec& spec, Encoding encoding, MemoryBudget& budget,
                         Arena& arena, ThreadPool& pool) {
  if (spec.is_exact) encoding = Encoding::plain;
  PackedMatrix unquantized = describe(spec);
  PackedMatrix matrix = unquantized;
  if (encoding != Encoding::pairs || matrix.dtype == DType::bf16) matrix.encoding = encoding;
  const bool int8 = is_int8(encoding);
  const auto round_panel = encoding == Encoding::rotated ? rotate_panel : quantize_panel;
  const int panels = matrix.num_panels();
  budget.claim_weights(panels * matrix.panel_bytes());
  auto* data = arena.allocate<std::byte>(panels * matrix.panel_bytes());
  const bool biased = !spec.bias.empty() || !spec.gate_bias.empty();
  float* bias = biased ? arena.allocate<float>(panels * 2 * matrix.lanes) : nullptr;
  const std::vector<float> gains = int8 ? input_gains(spec.input_sizes) : std::vector<float>{};
  if (!gains.empty()) unquantized.dtype = DType::f32;
  // On its way to int8, a panel is first packed as it is, into room that each thread has for one.
  PackedMatrix staging = unquantized;
  staging.inputs = int8 ? round_up(matrix.inputs, group_inputs) : 0;
  std::vector<std::byte> room(pool.size() * staging.panel_bytes());
  pool.run(panels, [&](int panel, int thread) {
    std::byte* to = data + panel * matrix.panel_bytes();
    if (!int8) return pack_panel(spec, matrix, panel, to, bias);
    std::byte* own = room.data() + thread * staging.panel_bytes();
    std::fill_n(own, staging.panel_bytes(), std::byte{});
    pack_panel(spec, unquantized, panel, own, bias);
    apply_gains(gains, 2 * matrix.lanes, own);
    round_panel(own, staging.dtype, staging.inputs, to);
  });
  matrix.data = data;
  matrix.bias = bias;
  matrix.inverse_gains = store_inverses(gains, arena);
  return matrix;
}

PackedMatrix pack_coded_matrix(const MatrixSpec& spec, bool byte_activations, MemoryBudget& budget,
                               Arena& arena, ThreadPool& pool) {
  PackedMatrix matrix = describe(spec);
  matrix.coded = pack_codes(spec, byte_activations, budget, arena, pool);
  return matrix;
}

}  // namespace troupe::cpu
