#include "gpu/coded_rows.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "gpu/kernels/sizes.hpp"
#include "model/device/convert.hpp"

namespace troupe::cuda {
namespace {

static_assert(std::endian::native == std::endian::little, "a GPU reads these bytes as words");

DType float_type_of(ScaleType type) {
  if (type == ScaleType::f32) return DType::f32;
  return type == ScaleType::f16 ? DType::f16 : DType::bf16;
}

RowLayout lay_out(const Codec& codec, int inputs, int spans, int groups) {
  RowLayout layout;
  const auto append = [&](bool is_present, std::int64_t bytes) {
    if (!is_present) return 0;
    const int start = layout.bytes;
    layout.bytes += static_cast<int>(round_up(bytes, sizeof(std::uint32_t)));
    return start;
  };
  const bool is_exponent = codec.scale_type == ScaleType::power_of_two;
  const std::int64_t scale_bytes = is_exponent ? 1 : size_of(float_type_of(codec.scale_type));
  const bool has_sub_scales = codec.sub_scale_type != SubScaleType::none;
  append(true, divide_up(inputs, pack_size) * codec.bits);
  layout.scales = append(true, spans * scale_bytes);
  layout.minimums = append(codec.has_minimums, spans * scale_bytes);
  layout.sub_scales = append(has_sub_scales, groups);
  layout.sub_minimums = append(has_sub_scales && codec.has_minimums, groups);
  layout.zero_points = append(codec.has_zero_points, groups);
  // The fast kernels load 16 bytes at once, and memory moves in sectors of 32.
  if (codec.bits == 4 || codec.kind == CodeKind::e4m3) layout.bytes = round_up(layout.bytes, 32);
  return layout;
}

/// `codes` is whole packs.
void write_codes(std::span<const std::uint8_t> codes, int bits, std::byte* to) {
  for (std::size_t first = 0; first < codes.size(); first += pack_size) {
    std::uint64_t word = 0;
    for (int i = 0; i < pack_size; ++i) {
      word |= std::uint64_t{codes[first + i]} << (bits == 4 ? i / 2 * 4 + i % 2 * 16 : i * bits);
    }
    for (int byte = 0; byte < bits; ++byte) *to++ = static_cast<std::byte>(word >> 8 * byte);
  }
}

void write_scales(std::span<const float> scales, ScaleType type, std::byte* to) {
  if (scales.empty()) return;
  if (type != ScaleType::power_of_two) return narrow(scales, float_type_of(type), to);
  for (const float scale : scales) {
    int exponent = 0;
    TROUPE_CHECK(std::frexp(scale, &exponent) == 0.5F && exponent > -exponent_bias);
    *to++ = static_cast<std::byte>(exponent - 1 + exponent_bias);
  }
}

void write_bytes(const std::vector<std::uint8_t>& bytes, std::byte* to) {
  std::ranges::copy(std::as_bytes(std::span(bytes)), to);
}

double largest_size(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

/// Spares nearly every row its decoding. No code's value, sub-scale or sub-minimum is above 448.
bool surely_fits(const CodedRow& row, DType dtype) {
  constexpr double most = 448;
  const double scale = largest_size(row.scales) * (row.sub_scales.empty() ? 1 : most);
  return (scale + largest_size(row.minimums)) * most < (dtype == DType::f16 ? 0x1p15 : 0x1p127);
}

}  // namespace

CodedPiece describe_piece(const TensorView& view) {
  const auto inputs = static_cast<int>(view.cols);
  CodedPiece piece{.outputs = static_cast<int>(view.rows), .bits = float_bits};
  if (view.coded == nullptr) {
    piece.layout.bytes = static_cast<int>(stride_for(inputs) * size_of(DType::f16));
    return piece;
  }
  Codec codec = view.coded->codec();
  // These have few scales, and the fast kernels then need no case for each type.
  if (codec.kind == CodeKind::e4m3 || codec.sub_scale_type == SubScaleType::e4m3) {
    codec.scale_type = ScaleType::f32;
  }
  TROUPE_CHECK((codec.bits >= 2 && codec.bits <= 6) || codec.bits == 8);
  TROUPE_CHECK(codec.span_size % pack_size == 0 && codec.group_size % pack_size == 0);
  piece.kind = codec.kind;
  piece.scale_type = codec.scale_type;
  piece.sub_scale_type = codec.sub_scale_type;
  piece.bits = codec.bits;
  piece.zero = codec.zero;
  piece.span_size = codec.span_size > 0 ? codec.span_size : inputs;
  piece.group_size = codec.group_size > 0 ? codec.group_size : piece.span_size;
  std::ranges::copy(codec.table, piece.table);
  piece.layout = lay_out(codec, inputs, divide_up(inputs, piece.span_size),
                         divide_up(inputs, piece.group_size));
  return piece;
}

std::vector<std::int32_t> stored_columns(const TensorView& view) {
  if (view.coded == nullptr || view.coded->input_order().empty()) return {};
  const std::span<const std::int32_t> order = view.coded->input_order();
  TROUPE_CHECK(std::ssize(order) == view.cols);
  std::vector<std::int32_t> columns(round_up(view.cols, pack_size));
  for (int column = 0; column < view.cols; ++column) columns.at(order[column]) = column;
  return columns;
}

std::vector<std::byte> pack_rows(const TensorView& view, DType dtype) {
  const CodedPiece piece = describe_piece(view);
  const RowLayout& layout = piece.layout;
  const std::vector<std::int32_t> columns = stored_columns(view);
  std::vector<std::byte> packed(view.rows * layout.bytes);
  std::vector<std::byte> floats(view.cols * size_of(dtype));
  std::vector<std::uint8_t> codes(round_up(view.cols, pack_size));
  CodedRow coded;
  for (std::int64_t row = 0; row < view.rows; ++row) {
    std::byte* to = &packed[row * layout.bytes];
    if (view.coded == nullptr) {
      write_float_row(view, row, dtype, to);
      continue;
    }
    view.coded->read(view.coded_row(row), view.first_col, view.cols, coded);
    if (!surely_fits(coded, dtype)) write_float_row(view, row, dtype, floats.data());
    if (columns.empty()) {
      std::ranges::copy(coded.codes, codes.begin());
    } else {
      for (int input = 0; input < view.cols; ++input) codes[input] = coded.codes[columns[input]];
    }
    write_codes(codes, piece.bits, to);
    write_scales(coded.scales, piece.scale_type, to + layout.scales);
    write_scales(coded.minimums, piece.scale_type, to + layout.minimums);
    write_bytes(coded.sub_scales, to + layout.sub_scales);
    write_bytes(coded.sub_minimums, to + layout.sub_minimums);
    write_bytes(coded.zero_points, to + layout.zero_points);
  }
  return packed;
}

void write_float_row(const TensorView& view, std::int64_t row, DType dtype, std::byte* to) {
  std::vector<float> weights(view.cols);
  widen_row(view, row, weights);
  narrow(weights, dtype, to);
  if (view.coded == nullptr || all_finite({to, weights.size() * size_of(dtype)}, dtype)) return;
  throw SetupError(fmt::format(
      "row {} of {} has a weight of size {}, which overflows {}", view.coded_row(row),
      view.coded->name(), largest_size(weights),
      dtype == DType::f16 ? "float16; use --dtype bfloat16" : "bfloat16, so the file is damaged"));
}

}  // namespace troupe::cuda
