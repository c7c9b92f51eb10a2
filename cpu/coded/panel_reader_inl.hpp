// Reads a panel's stream: each link's scales, and its codes.
#if defined(TROUPE_CPU_PANEL_READER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_PANEL_READER_INL
#undef TROUPE_CPU_PANEL_READER_INL
#else
#define TROUPE_CPU_PANEL_READER_INL
#endif

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/coded/coded_kernels.hpp"
#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

inline constexpr int vector_bytes = lanes * sizeof(float);
/// How far ahead a kernel that streams its panels fetches each.
inline constexpr int prefetch_distance_bytes = 1024;

enum class E4m3 : std::int8_t {};
/// What `load_pair` gives is to be multiplied by this.
template <class Element>
inline constexpr float unit_of = std::is_same_v<Element, E4m3> ? 256 : 1;

/// Writes a pair of vectors as float16, whose exponent has a bias that is larger by 8.
HWY_INLINE void widen_pair(const E4m3* from, Half* to) {
  constexpr hn::CappedTag<std::int16_t, pair_lanes> shorts;
  constexpr hn::Rebind<std::int8_t, decltype(shorts)> bytes;
  for (std::size_t at = 0; at < pair_lanes; at += hn::MaxLanes(shorts)) {
    const auto wide =
        hn::PromoteTo(shorts, hn::LoadU(bytes, reinterpret_cast<const std::int8_t*>(from) + at));
    hn::StoreU(hn::ShiftLeft<7>(wide) & hn::Set(shorts, ~0x4000), shorts,
               reinterpret_cast<std::int16_t*>(to) + at);
  }
}

HWY_INLINE VectorPair load_pair(const E4m3* from) {
  Half widened[pair_lanes];
  widen_pair(from, widened);
  return load_pair(widened);
}

HWY_INLINE VectorPair operator*(const VectorPair& a, const VectorPair& b) {
  return {a.left * b.left, a.right * b.right};
}

HWY_INLINE VectorPair splat_pair(float value) {
  return {splat(value), splat(value)};
}

struct IntegerPair {
  Integers left;
  Integers right;

  HWY_INLINE VectorPair to_floats() const {
    return {hn::ConvertTo(floats, left), hn::ConvertTo(floats, right)};
  }

  /// `Width` bits of each lane, from `First` up.
  template <int First, int Width>
  HWY_INLINE IntegerPair field() const {
    const Integers mask = hn::Set(ints, (1 << Width) - 1);
    return {hn::ShiftRight<First>(left) & mask, hn::ShiftRight<First>(right) & mask};
  }
};

/// Of each weight in a link; see Piece. The offset is set only if the piece has them.
struct Scaling {
  VectorPair scale;
  VectorPair offset;
};

/// The same for a piece that sums by span, in units of the span's scale.
struct SpanScaling {
  IntegerPair sub_scale;  ///< In both halves of a lane.
  VectorPair offset;
  VectorPair carry;  ///< Set if it starts a span: what brings the earlier sums to the new unit.
  bool starts_span;
};

class PanelReader {
 public:
  HWY_INLINE void open(const std::byte* panel) {
    at_ = panel;
    left_in_span_ = left_in_group_ = 0;
    span_scale_ = splat_pair(1);
  }

  HWY_INLINE const std::byte* position() const { return at_; }
  HWY_INLINE const Scaling& scaling() const { return scaling_; }

  /// Returns its codes.
  HWY_INLINE const std::byte* next_link(const Piece& piece) {
    const std::byte* at = at_;
    if (left_in_group_ == 0) {
      read_group(piece, at);
      left_in_group_ = piece.group_links;
    }
    --left_in_group_;
    at_ = at + piece.link_bytes;
    return at;
  }

  HWY_INLINE const std::byte* next_link(const Piece& piece, bool has_offsets, Scaling& to) {
    const std::byte* codes = next_link(piece);
    to.scale = scaling_.scale;
    if (has_offsets) to.offset = scaling_.offset;
    return codes;
  }

  /// For a piece that sums by span. Its groups are single links.
  HWY_INLINE const std::byte* next_link(const Piece& piece, bool has_offsets, SpanScaling& to) {
    const std::byte* at = at_;
    to.starts_span = left_in_span_ == 0;
    if (to.starts_span) to.carry = read_unit(piece, at);
    --left_in_span_;
    const IntegerPair stored = read_bytes<std::int8_t>(at);
    const IntegerPair halves{stored.left & kept_bits_.left, stored.right & kept_bits_.right};
    to.sub_scale = {halves.left | hn::ShiftLeft<16>(halves.left),
                    halves.right | hn::ShiftLeft<16>(halves.right)};
    if (has_offsets) {
      to.offset = piece.codec.has_minimums
                      ? span_minimum_ * read_bytes<std::uint8_t>(at).to_floats()
                      : splat_pair(0);
      if (piece.centre_value != 0) {
        const VectorPair sub_scale = IntegerPair{hn::ShiftRight<16>(to.sub_scale.left),
                                                 hn::ShiftRight<16>(to.sub_scale.right)}
                                         .to_floats();
        const Vector centre = splat(piece.centre_value);
        to.offset = {hn::MulAdd(sub_scale.left, centre, to.offset.left),
                     hn::MulAdd(sub_scale.right, centre, to.offset.right)};
      }
    }
    at_ = at + piece.link_bytes;
    return at;
  }

  /// Of the sums so far, if the piece sums by span.
  HWY_INLINE const VectorPair& unit() const { return span_scale_; }

 private:
  template <class Element>
  static HWY_INLINE VectorPair read_floats(const std::byte*& at) {
    const auto* from = reinterpret_cast<const Element*>(at);
    at += pair_lanes * sizeof(Element);
    return load_pair(from);
  }

  template <class Byte>
  static HWY_INLINE IntegerPair read_bytes(const std::byte*& at) {
    constexpr hn::Rebind<Byte, Floats> bytes;
    const auto* from = reinterpret_cast<const Byte*>(at);
    at += pair_lanes;
    return {hn::PromoteTo(ints, hn::LoadU(bytes, from)),
            hn::PromoteTo(ints, hn::LoadU(bytes, from + lanes))};
  }

  static HWY_INLINE VectorPair read_scales(ScaleType type, const std::byte*& at) {
    if (type == ScaleType::f16) return read_floats<Half>(at);
    if (type == ScaleType::bf16) return read_floats<Bfloat>(at);
    if (type == ScaleType::f32) return read_floats<float>(at);
    const IntegerPair exponents = read_bytes<std::uint8_t>(at);
    return {hn::BitCast(floats, hn::ShiftLeft<23>(exponents.left)),
            hn::BitCast(floats, hn::ShiftLeft<23>(exponents.right))};
  }

  HWY_INLINE void read_group(const Piece& piece, const std::byte*& at) {
    const Codec& codec = piece.codec;
    if (left_in_span_ == 0) {
      span_scale_ = read_scales(codec.scale_type, at);
      if (codec.has_minimums) span_minimum_ = read_scales(codec.scale_type, at);
      left_in_span_ = piece.span_links;
    }
    left_in_span_ -= piece.group_links;
    VectorPair scale = span_scale_;
    VectorPair minimum = codec.has_minimums ? span_minimum_ : splat_pair(0);
    if (codec.has_nibble_subs) {
      const IntegerPair both = read_bytes<std::uint8_t>(at);
      scale = scale * both.field<0, 4>().to_floats();
      minimum = minimum * both.field<4, 4>().to_floats();
    } else if (codec.sub_scale_type != SubScaleType::none) {
      scale = scale * (codec.sub_scale_type == SubScaleType::int8
                           ? read_bytes<std::int8_t>(at).to_floats()
                           : read_floats<E4m3>(at) * splat_pair(unit_of<E4m3>));
      if (codec.has_minimums) minimum = minimum * read_bytes<std::uint8_t>(at).to_floats();
    }
    scaling_.scale = scale;
    if (!piece.has_offsets) return;
    VectorPair shift = splat_pair(piece.centre_value);
    if (codec.has_zero_points) {
      const VectorPair points = read_bytes<std::uint8_t>(at).to_floats();
      shift = {shift.left - points.left, shift.right - points.right};
    }
    scaling_.offset = {hn::MulSub(scale.left, shift.left, minimum.left),
                       hn::MulSub(scale.right, shift.right, minimum.right)};
  }

  /// Returns the old unit over the new. A scale of 0 becomes 1, with sub-scales of 0.
  HWY_INLINE VectorPair read_unit(const Piece& piece, const std::byte*& at) {
    const auto read_side = [](Vector& scale, Integers& kept_bits) HWY_ATTR {
      const Mask is_zero = hn::Eq(scale, splat(0));
      kept_bits = hn::IfThenZeroElse(hn::RebindMask(ints, is_zero), hn::Set(ints, 0xffff));
      scale = hn::IfThenElse(is_zero, splat(1), scale);
      return splat(1) / scale;
    };
    const VectorPair before = span_scale_;
    span_scale_ = read_floats<Half>(at);
    const VectorPair reciprocal{read_side(span_scale_.left, kept_bits_.left),
                                read_side(span_scale_.right, kept_bits_.right)};
    if (piece.codec.has_minimums)
      span_minimum_ = read_floats<Half>(at) * splat_pair(-1) * reciprocal;
    left_in_span_ = piece.span_links;
    return before * reciprocal;
  }

  IntegerPair kept_bits_;
  VectorPair span_scale_;
  VectorPair span_minimum_;
  Scaling scaling_;
  const std::byte* at_;
  int left_in_span_;
  int left_in_group_;
};

/// Unpacks a step of integer or table codes into vectors of bytes.
template <int Bits, bool HasTable = false>
struct StepReader {
  static constexpr int bits = Bits;
  static constexpr bool has_table = HasTable;

  const std::byte* at;
  const std::uint8_t* table;

  /// The codes of the step's inputs from 4 * `Word`.
  template <int Word>
  HWY_INLINE IntegerPair word() const {
    return {codes<2 * Word>(), codes<2 * Word + 1>()};
  }

  HWY_INLINE void advance() { at += Bits * vector_bytes; }

  /// A little more than a step, since scales lie between them.
  HWY_INLINE void prefetch() const {
#pragma GCC unroll 9
    for (int offset = 0; offset <= Bits * vector_bytes; offset += cache_line_bytes)
      __builtin_prefetch(at + prefetch_distance_bytes + offset);
  }

 private:
  template <int Index>
  HWY_INLINE Integers codes() const {
    constexpr int low_bits = low_bits_of(Bits);
    const Integers low = field<low_bits, Index, 0>(at);
    if constexpr (HasTable) return look_up(low);
    if constexpr (Bits > low_bits)
      return low | field<Bits - low_bits, Index, low_bits>(at + low_bits * vector_bytes);
    return low;
  }

  template <int Width, int Index, int ToBit>
  static HWY_INLINE Integers field(const std::byte* vectors) {
    constexpr int from_bit = Index * Width % 8;
    Integers word = hn::LoadU(
        ints, reinterpret_cast<const std::int32_t*>(vectors + Index * Width / 8 * vector_bytes));
    if constexpr (from_bit > ToBit) word = hn::ShiftRight<from_bit - ToBit>(word);
    if constexpr (from_bit < ToBit) word = hn::ShiftLeft<ToBit - from_bit>(word);
    return word &
           hn::Set(ints, static_cast<std::int32_t>(0x01010101U * ((1 << Width) - 1) << ToBit));
  }

  HWY_INLINE Integers look_up(Integers codes) const {
#if HWY_TARGET == HWY_SCALAR
    std::uint32_t values = 0;
    for (int shift = 0; shift < 32; shift += 8)
      values |= std::uint32_t{table[codes.raw >> shift & 15]} << shift;
    return hn::Set(ints, static_cast<std::int32_t>(values));
#else
    constexpr hn::Repartition<std::uint8_t, Floats> bytes;
    return hn::BitCast(
        ints, hn::TableLookupBytes(hn::LoadDup128(bytes, table), hn::BitCast(bytes, codes)));
#endif
  }
};

/// Calls `use(reader)` with a StepReader of the piece's type, and no place.
template <class Use>
HWY_INLINE void with_step_reader(const Piece& piece, const Use& use) {
  const int bits = piece.codec.bits;
  if (piece.codec.kind == CodeKind::table) return use(StepReader<4, true>());
  if (bits == 2) return use(StepReader<2>());
  if (bits == 3) return use(StepReader<3>());
  if (bits == 4) return use(StepReader<4>());
  if (bits == 5) return use(StepReader<5>());
  if (bits == 6) return use(StepReader<6>());
  use(StepReader<8>());
}

/// One register tile's walk over the links that have been unpacked.
struct TilePass {
  const InputWord* in;
  float* sums;                ///< [rows, pair_lanes]
  const std::byte* prefetch;  ///< Of which it fetches `prefetch_step` bytes at each link.
  int prefetch_step;
};

HWY_INLINE void prefetch_share(const std::byte*& at, int bytes) {
  prefetch_far(at);
  for (int offset = cache_line_bytes; HWY_UNLIKELY(offset < bytes); offset += cache_line_bytes)
    prefetch_far(at + offset);
  at += bytes;
}

HWY_INLINE Vector splat_word(InputWord word) {
  return hn::BitCast(floats, hn::Set(ints, word));
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
