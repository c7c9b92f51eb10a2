// A matrix with quantized pieces, at its stored size and in the order that the kernels read it.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "cpu/runtime/arithmetic.hpp"
#include "model/device/codec.hpp"
#include "model/device/device.hpp"

namespace troupe::cpu {

/// The least run of inputs that is packed by itself. Rows are padded with zeros to whole steps.
inline constexpr int step_inputs = 16;
/// Activations that are rounded have a scale for each run of this many.
inline constexpr int rounded_inputs = 32;
/// FP8 and floats are scaled at least this often.
inline constexpr int max_link_inputs = 128;

/// How weights meet activations. All but the first round them; see byte_dot_inl.hpp.
enum class Method : std::uint8_t { floats, narrow, wide, fused };

/// How activations are prepared for a piece. Its inputs lie in links, each within one group. A
/// link's products are summed, then scaled and added to the output: one chain, in input order.
///
/// Rows lie in tiles, each [links, words, rows]. As floats, a link's words are its inputs. Rounded,
/// they are what takes `centre` from each code in a sum, the float value of the integer 1, the
/// float sum of the rounded inputs, and then four bytes in each. For `wide`, four inputs of 16 bits
/// take two words: the even ones, and then the odd ones.
struct InputForm {
  static constexpr int header_words = 3;

  Method method = Method::floats;
  int inputs = 0;
  int link_inputs = 0;
  int centre = 0;
  int tile_height = 0;                  ///< The last tile may be lower.
  const std::int32_t* order = nullptr;  ///< CodedMatrix::input_order, or null.

  bool operator==(const InputForm&) const = default;

  int num_links() const { return divide_up(inputs, link_inputs); }
  int link_words() const {
    if (method == Method::floats) return link_inputs;
    return header_words + link_inputs / (method == Method::wide ? 2 : 4);
  }
  std::int64_t row_words() const { return std::int64_t{num_links()} * link_words(); }
};

/// Outputs that share a codec, in panels of a left and a right vector. Each weight is
///
///   scale * (code - centre) + offset
///
/// where a table gives the code, and the offset is what the codec's zero, zero points and minimums
/// come to. Centred codes have sums half as large, so more of them fit in 16 bits. Codes of up to
/// four bits that have an offset anyway need no centre, which saves an addition.
///
/// A panel is one stream. A span starts with its scales and minimums, and a group with its
/// sub-scales, sub-minimums and zero points, each for all the columns. Then come the steps. FP8 and
/// floats lie as [inputs, columns]. A step of other codes is eight vectors of bytes, [4, left and
/// right], whose lanes hold four inputs of a column, squeezed into `bits` vectors: the low bits of
/// all eight, and then any high bits.
struct Piece {
  const std::byte* data = nullptr;
  std::int64_t panel_bytes = 0;
  int link_bytes = 0;  ///< Without scales.
  int span_links = 0;
  int group_links = 0;
  bool has_offsets = false;
  /// Its sub-scales multiply the integer sums, which `narrow` does at no cost. The float sums are
  /// then kept in units of the span's scale, so a link needs no scale of its own.
  bool sums_by_span = false;
  float centre_value = 0;           ///< What the codec makes of the centre.
  std::optional<DType> float_type;  ///< If it is not quantized. Its codec is then one scale of 1.
  Codec codec;
  std::array<std::uint8_t, 16> table{};  ///< The codec's, plus the centre.
  InputForm form;

  const std::byte* panel(int index) const { return data + index * panel_bytes; }
  bool has_integers() const { return !float_type && codec.kind != CodeKind::e4m3; }
};

/// How many of a code's bits are its low ones.
constexpr int low_bits_of(int bits) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(bits)));
}

/// One of a matrix's parts, with the same outputs of its gate.
struct Section {
  Range outputs;
  int num_panels = 0;
  Piece value;
  std::optional<Piece> gate;
  const float* bias = nullptr;  ///< Whole panels, or null. So is the next.
  const float* gate_bias = nullptr;
  Activation activation = Activation::none;
  float limit = 0;  ///< As in MatrixSpec, and so is the next.
  float slope = 0;
};

using CodedWeights = std::span<const Section>;

}  // namespace troupe::cpu
