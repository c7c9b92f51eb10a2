#include "gpu/fast_weights.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include <fmt/core.h>

#include "gpu/weights.hpp"

namespace troupe::cuda {
namespace {

constexpr std::array<std::int8_t, 16> doubled_e2m1{0, 1,  2,  3,  4,  6,  8,  12,
                                                   0, -1, -2, -3, -4, -6, -8, -12};
constexpr int nvfp4_group = 16;

std::optional<FastFormat> format_of(const CodedPiece& piece) {
  const RowLayout& layout = piece.layout;
  const bool is_symmetric = layout.minimums == 0 && layout.zero_points == 0;
  const bool has_subs = piece.sub_scale_type != SubScaleType::none;
  if (piece.kind == CodeKind::e4m3 && is_symmetric && !has_subs) return FastFormat::fp8;
  if (piece.bits != 4) return std::nullopt;
  if (piece.kind == CodeKind::table) {
    if (!is_symmetric || !std::ranges::equal(piece.table, doubled_e2m1)) return std::nullopt;
    if (!has_subs && piece.scale_type == ScaleType::power_of_two) return FastFormat::mxfp4;
    if (piece.sub_scale_type == SubScaleType::e4m3 && piece.group_size == nvfp4_group) {
      return FastFormat::nvfp4;
    }
    return std::nullopt;
  }
  const bool has_f16_scales = piece.scale_type == ScaleType::f16;
  if (!has_subs && layout.minimums == 0 &&
      (has_f16_scales || piece.scale_type == ScaleType::bf16)) {
    return FastFormat::int4;
  }
  if (piece.sub_scale_type == SubScaleType::int8 && layout.sub_minimums != 0 && has_f16_scales &&
      layout.zero_points == 0 && piece.zero == 0) {
    return FastFormat::int4_k;
  }
  return std::nullopt;
}

/// The shift that divides by `size`, if no run of `run` inputs lies in two such lengths.
std::optional<int> shift_for(int size, int run, int inputs) {
  constexpr int beyond_any_row = 30;
  if (size >= inputs) return beyond_any_row;
  const auto length = static_cast<unsigned>(size);
  if (size < run || !std::has_single_bit(length)) return std::nullopt;
  return std::countr_zero(length);
}

bool have_one_codec(const CodedPiece& a, const CodedPiece& b) {
  return format_of(a) == format_of(b) && a.layout == b.layout && a.scale_type == b.scale_type &&
         a.zero == b.zero && a.span_size == b.span_size && a.group_size == b.group_size;
}

/// Also lists where each matrix starts.
std::optional<FastWeights> describe_codes(const LoadedMatrix& matrix,
                                          std::vector<MatrixStart>& starts) {
  const CodedPiece& first = matrix.coded.pieces().front();
  const std::optional<FastFormat> format = format_of(first);
  if (!format) return std::nullopt;
  const int run = run_bytes * 8 / first.bits;
  const auto span_shift = shift_for(first.span_size, run, matrix.inputs);
  const auto group_shift =
      shift_for(first.group_size, format == FastFormat::nvfp4 ? nvfp4_group : run, matrix.inputs);
  if (matrix.inputs % run != 0 || !span_shift || !group_shift) return std::nullopt;
  std::int64_t outputs = 0;
  for (const CodedPiece& piece : matrix.coded.pieces()) {
    if (piece.first_output == 0) {
      starts.push_back({piece.rows});
      outputs = 0;
    }
    const bool follows = piece.first_output == outputs &&
                         piece.rows == starts.back().rows + outputs * first.layout.bytes;
    if (!follows || piece.columns != nullptr || !have_one_codec(piece, first)) return std::nullopt;
    outputs += piece.outputs;
  }
  return FastWeights{.format = *format,
                     .inputs = matrix.inputs,
                     .outputs = static_cast<int>(outputs),
                     .layout = first.layout,
                     .scale_type = first.scale_type,
                     .zero = first.zero,
                     .span_shift = *span_shift,
                     .group_shift = *group_shift};
}

std::optional<FastWeights> describe_floats(const LoadedMatrix& matrix,
                                           std::vector<MatrixStart>& starts) {
  const int row_bytes = matrix.inputs * static_cast<int>(size_of(DType::f16));
  if (row_bytes % run_bytes != 0) return std::nullopt;
  const auto* rows = reinterpret_cast<const std::uint8_t*>(matrix.weights.get());
  for (std::int64_t index = 0; index < matrix.count; ++index) {
    starts.push_back({rows + index * matrix.stacked_outputs * row_bytes});
  }
  return FastWeights{
      .inputs = matrix.inputs, .outputs = matrix.stacked_outputs, .layout = {.bytes = row_bytes}};
}

std::string name_shape(const FastWeights& weights) {
  constexpr std::array formats{"16-bit", "int4", "Q4_K", "MXFP4", "NVFP4", "FP8"};
  std::string shape = fmt::format("{} by {} {} weights", weights.outputs, weights.inputs,
                                  formats.at(static_cast<int>(weights.format)));
  if (weights.format != FastFormat::floats && 1 << weights.span_shift < weights.inputs) {
    shape += fmt::format(" in spans of {}", 1 << weights.span_shift);
  }
  if (weights.format == FastFormat::int4) {
    shape += weights.scale_type == ScaleType::f16 ? ", f16 scales" : ", bf16 scales";
  }
  return weights.layout.zero_points != 0 ? shape + ", zero points" : shape;
}

}  // namespace

std::optional<FastMatrix> make_fast(const LoadedMatrix& matrix, Queue& queue) {
  std::vector<MatrixStart> starts;
  const std::optional<FastWeights> weights =
      matrix.weights ? describe_floats(matrix, starts) : describe_codes(matrix, starts);
  if (!weights || weights->outputs < warp_outputs || weights->outputs % 4 != 0) return std::nullopt;
  FastMatrix fast{*weights, name_shape(*weights), queue.copy_of(starts)};
  fast.weights.rows = starts.front().rows;
  fast.weights.stack = fast.stack.get();
  return fast;
}

}  // namespace troupe::cuda
