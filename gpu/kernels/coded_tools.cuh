// Decodes packed weights by the formula of model/device/codec.hpp. Every simple kernel that reads
// codes does it through `decode_pack`.
#pragma once

#include "gpu/kernels/coded_kernels.hpp"
#include "gpu/kernels/kernel_tools.cuh"

namespace troupe::cuda {

/// One output's weights.
struct PackedRow {
  const CodedPiece* piece;
  const std::uint8_t* bytes;  ///< Null for a row of zeros.
};

__device__ __forceinline__ PackedRow find_row(const CodedWeights& weights, int matrix, int output) {
  const CodedPiece* piece = weights.pieces + weights.starts[matrix + 1] - 1;
  while (piece->first_output > output) --piece;
  const std::int64_t row = output - piece->first_output;
  return {piece, row < piece->outputs ? piece->rows + row * piece->layout.bytes : nullptr};
}

__device__ __forceinline__ float e4m3_value(unsigned byte) {
  const unsigned magnitude = byte & 0x7F;
  if (magnitude == 0x7F) return NAN;
  // Float32 has 20 more bits of fraction, and an exponent bias that is larger by 120.
  const float size = magnitude < 8 ? static_cast<float>(magnitude) * 0x1p-9F
                                   : __uint_as_float((magnitude << 20) + (120U << 23));
  return byte == magnitude ? size : -size;
}

__device__ __forceinline__ float scale_at(const std::uint8_t* scales, ScaleType type, int span) {
  switch (type) {
    case ScaleType::f16:
      return to_float(reinterpret_cast<const __half*>(scales)[span]);
    case ScaleType::bf16:
      return to_float(reinterpret_cast<const __nv_bfloat16*>(scales)[span]);
    case ScaleType::power_of_two:
      return ldexpf(1.0F, scales[span] - exponent_bias);
    default:
      return reinterpret_cast<const float*>(scales)[span];
  }
}

/// What a group's weights share.
struct GroupTerms {
  float scale;
  float zero_point;
  float minimum;
};

__device__ __forceinline__ GroupTerms terms_at(const PackedRow& row, int stored_column) {
  const CodedPiece& piece = *row.piece;
  const RowLayout& layout = piece.layout;
  const int span = stored_column / piece.span_size;
  const std::uint8_t* of_group = row.bytes + stored_column / piece.group_size;
  GroupTerms terms{scale_at(row.bytes + layout.scales, piece.scale_type, span), 0, 0};
  if (piece.sub_scale_type == SubScaleType::e4m3) {
    terms.scale *= e4m3_value(of_group[layout.sub_scales]);
  } else if (piece.sub_scale_type == SubScaleType::int8) {
    terms.scale *= static_cast<float>(static_cast<std::int8_t>(of_group[layout.sub_scales]));
  }
  if (layout.zero_points != 0) terms.zero_point = of_group[layout.zero_points];
  if (layout.minimums != 0) {
    terms.minimum = scale_at(row.bytes + layout.minimums, piece.scale_type, span);
  }
  if (layout.sub_minimums != 0) terms.minimum *= static_cast<float>(of_group[layout.sub_minimums]);
  return terms;
}

/// A pack's codes take `bits` bytes, which lie within two words for 2 to 6 bits and for 8. The
/// second word is always in the row, since scales follow the codes.
__device__ __forceinline__ std::uint64_t codes_at(const PackedRow& row, int column) {
  const int byte = column / pack_size * row.piece->bits;
  const auto* words = reinterpret_cast<const std::uint32_t*>(row.bytes) + byte / 4;
  return (std::uint64_t{words[1]} << 32 | words[0]) >> (byte % 4 * 8);
}

__device__ __forceinline__ float code_value(const CodedPiece& piece, unsigned code) {
  if (piece.kind == CodeKind::e4m3) return e4m3_value(code);
  if (piece.kind == CodeKind::table) return piece.table[code];
  return static_cast<float>(static_cast<int>(code) - piece.zero);
}

/// Keeps the first `count` elements.
__device__ __forceinline__ Pack zero_from(Pack pack, int count) {
#pragma unroll
  for (int i = 0; i < pack_size; ++i) pack.at[i] = i < count ? pack.at[i] : 0.0F;
  return pack;
}

/// The pack of weights that starts at `column`. Those beyond the last input have no meaning.
template <class T>
__device__ __forceinline__ Pack decode_pack(const PackedRow& row, int column) {
  if (row.bytes == nullptr) return {};
  const CodedPiece& piece = *row.piece;
  if (piece.bits == float_bits) return load_pack(reinterpret_cast<const T*>(row.bytes) + column);
  const std::uint64_t codes = codes_at(row, column);
  GroupTerms terms = terms_at(row, column);  // A group is whole packs, unless it is reordered.
  Pack pack;
#pragma unroll
  for (int i = 0; i < pack_size; ++i) {
    if (piece.columns != nullptr) terms = terms_at(row, piece.columns[column + i]);
    const int shift = piece.bits == 4 ? i / 2 * 4 + i % 2 * 16 : i * piece.bits;
    const unsigned code = static_cast<unsigned>(codes >> shift) & ((1U << piece.bits) - 1);
    pack.at[i] = terms.scale * (code_value(piece, code) - terms.zero_point) - terms.minimum;
  }
  return pack;
}

/// The same, with zeros beyond the last input.
template <class T>
__device__ __forceinline__ Pack decode_pack(const PackedRow& row, int column, int inputs) {
  return column < inputs ? zero_from(decode_pack<T>(row, column), inputs - column) : Pack{};
}

}  // namespace troupe::cuda
