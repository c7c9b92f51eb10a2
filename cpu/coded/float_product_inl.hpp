// The product of any piece and activations that are not rounded.
#if defined(TROUPE_CPU_FLOAT_PRODUCT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_FLOAT_PRODUCT_INL
#undef TROUPE_CPU_FLOAT_PRODUCT_INL
#else
#define TROUPE_CPU_FLOAT_PRODUCT_INL
#endif

#include <bit>

#include "cpu/coded/panel_reader_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// One input of each row of a tile.
struct FloatColumn {
  const InputWord* words;

  HWY_INLINE float operator[](int row) const { return std::bit_cast<float>(words[row]); }
};

template <int Height>
HWY_INLINE void add_scaled(const RegisterTile<Height>& link, VectorPair scale, float* sums) {
#pragma GCC unroll 16
  for (int row = 0; row < Height; ++row, sums += pair_lanes) {
    store(hn::MulAdd(link.left[row], scale.left, load(sums)), sums);
    store(hn::MulAdd(link.right[row], scale.right, load(sums + lanes)), sums + lanes);
  }
}

/// A lone row multiplies FP8 as it widens it, with the arithmetic of a tile. All panels advance
/// together, which hides the latency of each one's chain.
HWY_NOINLINE inline void stream_fp8(const Piece& piece, const InputWord* in, PanelReader* panels,
                                    float* sums) {
  const int link_inputs = piece.form.link_inputs;
  for (int links = piece.form.num_links(); links > 0; --links, in += link_inputs) {
    const E4m3* codes[task_panels];
    for (int panel = 0; panel < task_panels; ++panel)
      codes[panel] = reinterpret_cast<const E4m3*>(panels[panel].next_link(piece));
    RegisterTile<1> link[task_panels];
    for (int first = 0; first < link_inputs; first += step_inputs) {
      // They pass through memory, from which Zen 3 converts twice as fast as from a register.
      alignas(cache_line_bytes) Half step[task_panels][step_inputs * pair_lanes];
      for (int panel = 0; panel < task_panels; ++panel) {
        const E4m3* from = codes[panel] + first * pair_lanes;
#pragma GCC unroll 16
        for (int at = 0; at < step_inputs * pair_lanes; at += pair_lanes) {
          if (at % cache_line_bytes == 0) __builtin_prefetch(from + at + prefetch_distance_bytes);
          widen_pair(from + at, step[panel] + at);
        }
      }
#pragma GCC unroll 2
      for (int input = 0; input < step_inputs; ++input) {
#pragma GCC unroll 4
        for (int panel = 0; panel < task_panels; ++panel) {
          const VectorPair values = load_pair(step[panel] + input * pair_lanes);
          link[panel].add(FloatColumn{in + first + input}, values.left, values.right);
        }
      }
    }
#pragma GCC unroll 4
    for (int panel = 0; panel < task_panels; ++panel) {
      add_scaled(link[panel], panels[panel].scaling().scale * splat_pair(unit_of<E4m3>),
                 sums + panel * pair_lanes);
    }
  }
}

/// Some links of a panel, widened once into the first-level cache for many rows. A weight is its
/// value times its link's scale.
class UnpackedFloats {
 public:
  static constexpr int max_inputs = lanes > 8 ? max_link_inputs : 2 * max_link_inputs;

  HWY_INLINE explicit UnpackedFloats(const Piece& piece) : piece_(piece) {}

  HWY_NOINLINE void unpack(PanelReader& panel, int links) {
    links_ = links;
    const int link_inputs = piece_.form.link_inputs;
    for (int link = 0; link < links; ++link) {
      VectorPair* const to = values_ + link * link_inputs;
      const float unit = widen(panel.next_link(piece_), to);
      const Scaling& scaling = panel.scaling();
      const VectorPair scale = scaling.scale * splat_pair(unit);
      scales_[link] = piece_.has_offsets ? splat_pair(1) : scale;
      if (!piece_.has_offsets) continue;
      for (VectorPair& value : std::span(to, link_inputs)) {
        value = {hn::MulAdd(value.left, scale.left, scaling.offset.left),
                 hn::MulAdd(value.right, scale.right, scaling.offset.right)};
      }
    }
  }

  HWY_INLINE void multiply(int height, const TilePass& pass) const {
    run_with_height<UnpackedFloats>(height, *this, pass);
  }

  template <int Height>
  static HWY_NOINLINE void run(const UnpackedFloats& self, const TilePass& pass) {
    const int link_inputs = self.piece_.form.link_inputs;
    auto [in, sums, prefetch, prefetch_step] = pass;
    const VectorPair* values = self.values_;
    for (const VectorPair& scale : std::span(self.scales_, self.links_)) {
      prefetch_share(prefetch, prefetch_step);
      RegisterTile<Height> link;
#pragma GCC unroll 2
      for (const VectorPair* end = values + link_inputs; values < end; ++values, in += Height)
        link.add(FloatColumn{in}, values->left, values->right);
      add_scaled(link, scale, sums);
    }
  }

  HWY_INLINE float weight(int input, int column) const {
    const VectorPair weights = values_[input] * scales_[input / piece_.form.link_inputs];
    float all[pair_lanes];
    store(weights.left, all);
    store(weights.right, all + lanes);
    return all[column];
  }

 private:
  /// Returns the unit of the values.
  HWY_INLINE float widen(const std::byte* codes, VectorPair* to) const {
    if (piece_.float_type == DType::f32) return widen_floats<float>(codes, to);
    if (piece_.float_type == DType::f16) return widen_floats<Half>(codes, to);
    if (piece_.float_type == DType::bf16) return widen_floats<Bfloat>(codes, to);
    if (!piece_.has_integers()) return widen_floats<E4m3>(codes, to);
    with_step_reader(
        piece_, [&]<class Steps>(Steps) { widen_integers(Steps{codes, piece_.table.data()}, to); });
    return 1;
  }

  template <class Element>
  HWY_INLINE float widen_floats(const std::byte* codes, VectorPair* to) const {
    const auto* from = reinterpret_cast<const Element*>(codes);
    for (VectorPair& values : std::span(to, piece_.form.link_inputs)) {
      values = load_pair(from);
      from += pair_lanes;
    }
    return unit_of<Element>;
  }

  template <class Steps>
  HWY_NOINLINE void widen_integers(Steps steps, VectorPair* to) const {
    const Vector centre = splat(static_cast<float>(piece_.form.centre));
    for (int left = piece_.form.link_inputs; left > 0; left -= step_inputs, steps.advance()) {
      const IntegerPair words[] = {steps.template word<0>(), steps.template word<1>(),
                                   steps.template word<2>(), steps.template word<3>()};
      for (const IntegerPair& word : words) {
        keep(word.field<0, 8>(), centre, to);
        keep(word.field<8, 8>(), centre, to);
        keep(word.field<16, 8>(), centre, to);
        keep(word.field<24, 8>(), centre, to);
      }
    }
  }

  static HWY_INLINE void keep(const IntegerPair& codes, Vector centre, VectorPair*& to) {
    const VectorPair values = codes.to_floats();
    *to++ = {values.left - centre, values.right - centre};
  }

  VectorPair values_[max_inputs];
  VectorPair scales_[max_inputs / step_inputs];
  const Piece& piece_;
  int links_ = 0;
};

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
