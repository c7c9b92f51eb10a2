// The product of integer or table codes and activations that are rounded to integers.
#if defined(TROUPE_CPU_BYTE_PRODUCT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_BYTE_PRODUCT_INL
#undef TROUPE_CPU_BYTE_PRODUCT_INL
#else
#define TROUPE_CPU_BYTE_PRODUCT_INL
#endif

#include <array>
#include <span>
#include <type_traits>

#include "cpu/coded/byte_dot_inl.hpp"
#include "cpu/coded/panel_reader_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// What a kernel's inner loop needs to know of a piece.
struct LinkShape {
  int inputs = 0;
  bool is_centred = false;
  bool has_offsets = false;

  bool operator==(const LinkShape&) const = default;
};

static_assert(rounded_inputs == 2 * step_inputs, "a link is one step or two");

// The commonest shapes get loops of their own.
inline constexpr LinkShape plain_links{.inputs = 32, .is_centred = true};       // Q4_0 and Q8_0
inline constexpr LinkShape uncentred_links{.inputs = 32, .has_offsets = true};  // Q4_K and AWQ
inline constexpr LinkShape short_links{.inputs = 16, .is_centred = true};       // Q6_K

/// Only `narrow` can start a sum from nothing, since NEON's codes always need a correction.
inline LinkShape link_shape_of(const Piece& piece) {
  return {piece.form.link_inputs, piece.form.method != Method::narrow || piece.form.centre != 0,
          piece.has_offsets};
}

HWY_INLINE void scale_sums(VectorPair factor, int rows, float* sums) {
#pragma GCC unroll 4
  for (int row = 0; row < rows; ++row, sums += pair_lanes) {
    store(load(sums) * factor.left, sums);
    store(load(sums + lanes) * factor.right, sums + lanes);
  }
}

/// The integer sums of one link, in registers. A row's bits depend on nothing but the row, since
/// any number of rows go through this.
template <class Dot, int Height>
class LinkSums {
 public:
  HWY_INLINE explicit LinkSums(const InputWord* link, bool is_centred = true)
      : header_(link), in_(link + InputForm::header_words * Height) {
#pragma GCC unroll 8
    for (int row = 0; row < Height; ++row)
      left_[row] = right_[row] = hn::Set(ints, is_centred ? link[row] : 0);
  }

  HWY_INLINE void add_part(Integers left, Integers right) {
#pragma GCC unroll 8
    for (int row = 0; row < Height; ++row)
      Dot::add(hn::Set(ints, in_[row]), left, right, left_[row], right_[row]);
    in_ += Height;
  }

  HWY_INLINE void add_word(const IntegerPair& codes) {
#pragma GCC unroll 2
    for (int part = 0; part < Dot::parts; ++part)
      add_part(Dot::take(codes.left, part), Dot::take(codes.right, part));
  }

  /// Returns the next link.
  template <class Scales>
  HWY_INLINE const InputWord* finish(const Scales& from, bool has_offsets, float* sums) const {
    if constexpr (std::is_same_v<Scales, SpanScaling>) {
      if (from.starts_span) scale_sums(from.carry, Height, sums);
    }
    has_offsets ? add_to<true>(from, sums) : add_to<false>(from, sums);
    return in_;
  }

 private:
  /// The sum of a row is the first of these times the second.
  HWY_INLINE std::array<VectorPair, 2> factors(const Scaling& from, int row, Vector unit) const {
    return {IntegerPair{Dot::total(left_[row]), Dot::total(right_[row])}.to_floats(),
            from.scale * VectorPair{unit, unit}};
  }

  HWY_INLINE std::array<VectorPair, 2> factors(const SpanScaling& from, int row,
                                               Vector unit) const {
    return {IntegerPair{Dot::total(left_[row], from.sub_scale.left),
                        Dot::total(right_[row], from.sub_scale.right)}
                .to_floats(),
            VectorPair{unit, unit}};
  }

  /// `from` is a copy, which the stores cannot change.
  template <bool HasOffsets, class Scales>
  HWY_INLINE void add_to(const Scales from, float* sums) const {
#pragma GCC unroll 8
    for (int row = 0; row < Height; ++row, sums += pair_lanes) {
      const auto [products, scale] = factors(from, row, splat_word(header_[Height + row]));
      Vector left = hn::MulAdd(products.left, scale.left, load(sums));
      Vector right = hn::MulAdd(products.right, scale.right, load(sums + lanes));
      if constexpr (HasOffsets) {
        const Vector total = splat_word(header_[2 * Height + row]);
        left = hn::MulAdd(total, from.offset.left, left);
        right = hn::MulAdd(total, from.offset.right, right);
      }
      store(left, sums);
      store(right, sums + lanes);
    }
  }

  Integers left_[Height];
  Integers right_[Height];
  const InputWord* header_;
  const InputWord* in_;
};

/// `with_step_reader`, without the pairs that never meet.
template <class Dot, class Use>
HWY_INLINE void with_step_reader_for(const Piece& piece, const Use& use) {
  with_step_reader(piece, [&]<class Steps>(Steps steps) {
    if constexpr (Dot::method == Method::fused || Steps::has_table ||
                  (Dot::method == Method::wide) == (Steps::bits == 8))
      use(steps);
  });
}

/// A few rows multiply codes as they unpack them, a link of each panel in turn.
template <class Dot, class Scales, class Steps>
struct StreamBytes {
  /// Each height is compiled for each kind of step, so only the commonest get more than two.
  static constexpr int max_height = Steps::bits == 4 || Steps::bits >= 6 ? 4 : 2;

  template <int Height>
  static HWY_NOINLINE void run(const Piece& piece, const InputWord* in,
                               std::span<PanelReader> panels, float* sums) {
    const LinkShape shape = link_shape_of(piece);
    if constexpr (usual.inputs > 0) {
      if (shape == usual) return walk<Height>(usual, piece, in, panels, sums);
    }
    walk<Height>({shape.inputs, /*is_centred=*/true, shape.has_offsets}, piece, in, panels, sums);
  }

 private:
  static constexpr bool by_span = std::is_same_v<Scales, SpanScaling>;
  static constexpr LinkShape usual = Steps::bits == 4 && by_span   ? uncentred_links
                                     : Steps::bits == 6 && by_span ? short_links
                                     : Steps::bits % 4 == 0        ? plain_links
                                                                   : LinkShape{};

  template <int Height>
  static HWY_INLINE void walk(LinkShape shape, const Piece& piece, const InputWord* in,
                              std::span<PanelReader> panels, float* sums) {
    const int link_words = (InputForm::header_words + shape.inputs / 4 * Dot::parts) * Height;
    Scales scaling{};
    for (int links = piece.form.num_links(); links > 0; --links, in += link_words) {
      float* own_sums = sums;
      for (PanelReader& panel : panels) {
        Steps steps{panel.next_link(piece, shape.has_offsets, scaling), piece.table.data()};
        LinkSums<Dot, Height> link(in, shape.is_centred);
        add_step(steps, link);
        if (shape.inputs > step_inputs) add_step(steps, link);
        link.finish(scaling, shape.has_offsets, own_sums);
        own_sums += Height * pair_lanes;
      }
    }
  }

  template <int Height>
  static HWY_INLINE void add_step(Steps& steps, LinkSums<Dot, Height>& link) {
    steps.prefetch();
    link.add_word(steps.template word<0>());
    link.add_word(steps.template word<1>());
    link.add_word(steps.template word<2>());
    link.add_word(steps.template word<3>());
    steps.advance();
  }
};

/// Some links of a panel, unpacked once into the first-level cache for many rows.
template <class Dot, class Scales>
class UnpackedBytes {
 public:
  static constexpr int max_inputs = (lanes > 8 ? 256 : 512) / Dot::parts;

  HWY_INLINE explicit UnpackedBytes(const Piece& piece)
      : piece_(piece), shape_(link_shape_of(piece)) {}

  HWY_INLINE void unpack(PanelReader& panel, int links) {
    links_ = links;
    with_step_reader_for<Dot>(piece_, [&]<class Steps>(Steps) { unpack_as<Steps>(panel); });
  }

  HWY_INLINE void multiply(int height, const TilePass& pass) const {
    if (height == full_height) {
      if (shape_ == plain_links) return run_unrolled<plain_links>(pass);
      if constexpr (Dot::method == Method::narrow) {
        if (shape_ == uncentred_links) return run_unrolled<uncentred_links>(pass);
        if (shape_ == short_links) return run_unrolled<short_links>(pass);
      }
    }
    run_with_height<UnpackedBytes, full_height>(height, *this, pass);
  }

  template <int Height>
  static HWY_NOINLINE void run(const UnpackedBytes& self, const TilePass& pass) {
    self.walk<Height>({self.shape_.inputs, /*is_centred=*/true, self.shape_.has_offsets}, pass);
  }

 private:
  static constexpr int full_height = height_of(Dot::method);

  template <LinkShape Shape>
  HWY_NOINLINE void run_unrolled(const TilePass& pass) const {
    walk<full_height>(Shape, pass);
  }

  template <int Height>
  HWY_INLINE void walk(LinkShape shape, const TilePass& pass) const {
    auto [in, sums, prefetch, prefetch_step] = pass;
    const Integers* codes = codes_;
    for (const Scales& scaling : std::span(scalings_, links_)) {
      prefetch_share(prefetch, prefetch_step);
      LinkSums<Dot, Height> link(in, shape.is_centred);
      add_step(codes, link);
      if (shape.inputs > step_inputs) add_step(codes, link);
      in = link.finish(scaling, shape.has_offsets, sums);
    }
  }

  template <int Height>
  static HWY_INLINE void add_step(const Integers*& codes, LinkSums<Dot, Height>& link) {
#pragma GCC unroll 8
    for (int part = 0; part < step_inputs / 4 * Dot::parts; ++part, codes += 2)
      link.add_part(codes[0], codes[1]);
  }

  static HWY_INLINE void keep(const IntegerPair& codes, Integers*& to) {
#pragma GCC unroll 2
    for (int part = 0; part < Dot::parts; ++part) {
      *to++ = Dot::take(codes.left, part);
      *to++ = Dot::take(codes.right, part);
    }
  }

  template <class Steps>
  HWY_NOINLINE void unpack_as(PanelReader& panel) {
    const Piece& piece = piece_;
    Integers* to = codes_;
    for (Scales& scaling : std::span(scalings_, links_)) {
      Steps steps{panel.next_link(piece, shape_.has_offsets, scaling), piece.table.data()};
      for (int left = piece.form.link_inputs; left > 0; left -= step_inputs, steps.advance()) {
        keep(steps.template word<0>(), to);
        keep(steps.template word<1>(), to);
        keep(steps.template word<2>(), to);
        keep(steps.template word<3>(), to);
      }
    }
  }

  Integers codes_[max_inputs / 4 * Dot::parts * 2];
  Scales scalings_[max_inputs / step_inputs];
  const Piece& piece_;
  LinkShape shape_;
  int links_ = 0;
};

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
