// The product of integer or table codes and activations that are rounded to bytes.
#if defined(TROUPE_CPU_BYTE_PRODUCT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_BYTE_PRODUCT_INL
#undef TROUPE_CPU_BYTE_PRODUCT_INL
#else
#define TROUPE_CPU_BYTE_PRODUCT_INL
#endif

#include <algorithm>
#include <span>

#include "cpu/coded/byte_dot_inl.hpp"
#include "cpu/coded/panel_reader_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// The integer sums of one link, in registers. A row's bits depend on nothing but the row, since
/// any number of rows go through this.
template <class Dot, int Height>
class LinkSums {
 public:
  using Codes = typename Dot::Codes;

  HWY_INLINE explicit LinkSums(const InputWord* link)
      : header_(link), in_(link + InputForm::header_words * Height) {
#pragma GCC unroll 8
    for (int row = 0; row < Height; ++row)
      left_[row] = right_[row] = Dot::start(hn::Set(ints, link[row]));
  }

  HWY_INLINE void add_word(const Codes& left, const Codes& right) {
#pragma GCC unroll 8
    for (int row = 0; row < Height; ++row)
      Dot::add(hn::Set(ints, in_[row]), left, right, left_[row], right_[row]);
    in_ += Height;
  }

  HWY_INLINE void add_word(const IntegerPair& codes) {
    add_word(Dot::take(codes.left), Dot::take(codes.right));
  }

  /// Returns the next link.
  template <bool HasOffsets>
  HWY_INLINE const InputWord* finish(const Scaling& from, float* sums) const {
    const VectorPair scale = from.scale;
#pragma GCC unroll 8
    for (int row = 0; row < Height; ++row, sums += pair_lanes) {
      const Vector unit = splat_word(header_[Height + row]);
      const VectorPair products =
          IntegerPair{Dot::total(left_[row]), Dot::total(right_[row])}.to_floats();
      Vector left = hn::MulAdd(products.left, scale.left * unit, load(sums));
      Vector right = hn::MulAdd(products.right, scale.right * unit, load(sums + lanes));
      if constexpr (HasOffsets) {
        const Vector total = splat_word(header_[2 * Height + row]);
        left = hn::MulAdd(total, from.offset.left, left);
        right = hn::MulAdd(total, from.offset.right, right);
      }
      store(left, sums);
      store(right, sums + lanes);
    }
    return in_;
  }

  HWY_INLINE const InputWord* finish(const Scaling& from, bool has_offsets, float* sums) const {
    return has_offsets ? finish<true>(from, sums) : finish<false>(from, sums);
  }

 private:
  typename Dot::Sum left_[Height];
  typename Dot::Sum right_[Height];
  const InputWord* header_;
  const InputWord* in_;
};

/// `with_step_reader`, without the pairs that never meet.
template <class Dot, class Use>
HWY_INLINE void with_step_reader_for(const Piece& piece, const Use& use) {
  with_step_reader(piece, [&]<class Steps>(Steps steps) {
    if constexpr (Dot::method == Method::fused || Steps::has_table ||
                  (Dot::method == Method::split) == (Steps::bits == 8))
      use(steps);
  });
}

/// A few rows multiply codes as they unpack them, a link of each panel in turn.
template <class Dot, class Steps>
struct StreamBytes {
  /// Each height is compiled for each kind of step, so only the commonest get more than two.
  static constexpr int max_height = std::min(Steps::bits == 4 ? 4 : 2, height_of(Dot::method));

  template <int Height>
  static HWY_NOINLINE void run(const Piece& piece, const InputWord* in,
                               std::span<PanelReader> panels, float* sums) {
    const int link_inputs = piece.form.link_inputs;
    const int link_words = piece.form.link_words() * Height;
    for (int links = piece.form.num_links(); links > 0; --links, in += link_words) {
      float* own_sums = sums;
      for (PanelReader& panel : panels) {
        Steps steps{panel.next_link(piece), piece.table.data()};
        LinkSums<Dot, Height> link(in);
        int left = link_inputs;
        do {
          steps.prefetch();
          link.add_word(steps.template word<0>());
          link.add_word(steps.template word<1>());
          link.add_word(steps.template word<2>());
          link.add_word(steps.template word<3>());
          steps.advance();
        } while ((left -= step_inputs) > 0);
        link.finish(panel.scaling(), piece.has_offsets, own_sums);
        own_sums += Height * pair_lanes;
      }
    }
  }
};

/// Some links of a panel, unpacked once into the first-level cache for many rows.
template <class Dot>
class UnpackedBytes {
 public:
  static constexpr int max_inputs = lanes > 8 ? 256 : 512;

  HWY_INLINE explicit UnpackedBytes(const Piece& piece) : piece_(piece) {}

  HWY_INLINE void unpack(PanelReader& panel, int links) {
    links_ = links;
    with_step_reader_for<Dot>(piece_, [&]<class Steps>(Steps) { unpack_as<Steps>(panel); });
  }

  HWY_INLINE void multiply(int height, const TilePass& pass) const {
    run_with_height<UnpackedBytes, height_of(Dot::method)>(height, *this, pass);
  }

  template <int Height>
  static HWY_NOINLINE void run(const UnpackedBytes& self, const TilePass& pass) {
    const int link_inputs = self.piece_.form.link_inputs;
    const bool has_offsets = self.piece_.has_offsets;
    auto [in, sums, prefetch, prefetch_step] = pass;
    const Codes* codes = self.codes_;
    for (const Scaling& scaling : std::span(self.scalings_, self.links_)) {
      prefetch_share(prefetch, prefetch_step);
      LinkSums<Dot, Height> link(in);
      int left = link_inputs;
      do {
#pragma GCC unroll 4
        for (int word = 0; word < step_inputs / 4; ++word, codes += 2)
          link.add_word(Codes(codes[0]), Codes(codes[1]));
      } while ((left -= step_inputs) > 0);
      in = link.finish(scaling, has_offsets, sums);
    }
  }

 private:
  using Codes = typename Dot::Codes;

  static HWY_INLINE void keep(const IntegerPair& codes, Codes*& to) {
    *to++ = Dot::take(codes.left);
    *to++ = Dot::take(codes.right);
  }

  template <class Steps>
  HWY_NOINLINE void unpack_as(PanelReader& panel) {
    const Piece& piece = piece_;
    Codes* to = codes_;
    for (Scaling& scaling : std::span(scalings_, links_)) {
      Steps steps{panel.next_link(piece), piece.table.data()};
      scaling.scale = panel.scaling().scale;
      if (piece.has_offsets) scaling.offset = panel.scaling().offset;
      for (int left = piece.form.link_inputs; left > 0; left -= step_inputs, steps.advance()) {
        keep(steps.template word<0>(), to);
        keep(steps.template word<1>(), to);
        keep(steps.template word<2>(), to);
        keep(steps.template word<3>(), to);
      }
    }
  }

  Codes codes_[max_inputs / 4 * 2];
  Scaling scalings_[max_inputs / step_inputs];
  const Piece& piece_;
  int links_ = 0;
};

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
