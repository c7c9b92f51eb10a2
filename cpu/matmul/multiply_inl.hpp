// The inner loops of the matrix product: a register tile of rows times one panel of weights.
#if defined(TROUPE_CPU_MULTIPLY_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_MULTIPLY_INL
#undef TROUPE_CPU_MULTIPLY_INL
#else
#define TROUPE_CPU_MULTIPLY_INL
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cpu/matmul/hadamard.hpp"
#include "cpu/matmul/integer_dot_inl.hpp"
#include "cpu/matmul/packed_matrix.hpp"
#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// A lone row waits only for memory, and a core's own prefetcher draws most from that when it has
/// several streams to follow: on Zen 3, a quarter more than from one with prefetch instructions.
inline constexpr int row_streams = 4;

/// One register tile's walk over some slices of a panel, or a lone row's over several panels.
struct Pass {
  const float* in;
  std::int64_t in_stride;
  const std::byte* weights[row_streams];
  int depth;  ///< In slices.
  const std::byte* prefetch;
  std::int64_t prefetch_step;  ///< Bytes for each slice.
  float* sums;                 ///< [panels, rows, pair_lanes]
  bool resume;                 ///< Go on from `sums` rather than from zero.
};

/// A column of activations that moves to the right. Six row pointers and two offsets reach twelve
/// rows and still fit in x86's registers. The empty asm statements hide how they are related, or
/// g++ would derive each address from the last, and those additions cost 5 to 10% on a busy core.
template <int Height>
class MovingColumn {
 public:
  HWY_INLINE MovingColumn(const float* top, std::int64_t stride) : lower_(pointers * stride) {
#pragma GCC unroll 8
    for (int row = 0; row < pointers; ++row) {
      rows_[row] = top + row * stride;
      asm("" : "+r"(rows_[row]));
    }
  }

  HWY_INLINE float operator[](int row) const {
    return rows_[row % pointers][row < pointers ? upper_ : lower_];
  }

  HWY_INLINE void advance() {
    ++upper_;
    ++lower_;
    if constexpr (Height > pointers) asm("" : "+r"(lower_));
  }

 private:
  static constexpr int pointers = std::min(Height, 6);
  static_assert(Height <= 2 * pointers);

  const float* rows_[pointers];
  std::int64_t upper_ = 0;
  std::int64_t lower_;
};

template <class Weight, int Panels>
class MovingPanels {
 public:
  HWY_INLINE explicit MovingPanels(const Pass& pass) {
#pragma GCC unroll 4
    for (int panel = 0; panel < Panels; ++panel)
      at_[panel] = reinterpret_cast<const Weight*>(pass.weights[panel]);
  }

  HWY_INLINE const Weight* operator[](int panel) const { return at_[panel]; }

  HWY_INLINE void advance(int weights) {
#pragma GCC unroll 4
    for (const Weight*& at : at_) at += weights;
  }

 private:
  const Weight* at_[Panels];
};

/// With two rows there is too little arithmetic to hide even the second-level cache.
template <int Height>
HWY_INLINE void prefetch_for(const void* address) {
  Height <= 2 ? __builtin_prefetch(address) : prefetch_far(address);
}

/// A tile's share, `step` bytes, of fetching a slice of `Bytes`, which is two cache lines at most.
/// `step` is a reference so that it is loaded only if used; a copy changes how g++ addresses rows.
template <int Height, int Bytes>
HWY_INLINE void prefetch_slice(const std::byte* address, const std::int64_t& step) {
  prefetch_for<Height>(address);
  if constexpr (Bytes > cache_line_bytes) prefetch_for<Height>(address + step / 2);
}

#if HWY_TARGET == HWY_AVX3
/// The bf16 weights of two inputs, for one output.
enum class BfloatPair : std::uint32_t {};

/// Each word of the column holds the two inputs, in bf16 too.
template <int Height>
HWY_INLINE void add_slice(const MovingColumn<Height>& column, const BfloatPair* weights,
                          RegisterTile<Height>& tile) {
  const VectorPair pair = load_pair(reinterpret_cast<const float*>(weights));
#pragma GCC unroll 16
  for (int row = 0; row < Height; ++row) {
    asm("vdpbf16ps %[l], %[both], %[left]\n\t"
        "vdpbf16ps %[r], %[both], %[right]"
        : [left] "+&v"(tile.left[row].raw), [right] "+&v"(tile.right[row].raw)
        : [both] "v"(splat(column[row]).raw), [l] "v"(pair.left.raw), [r] "v"(pair.right.raw));
  }
}
#endif

template <int Height, class Weight>
HWY_INLINE void add_slice(const MovingColumn<Height>& column, const Weight* weights,
                          RegisterTile<Height>& tile) {
  const VectorPair pair = load_pair(weights);
  tile.add(column, pair.left, pair.right);
}

template <class Weight>
struct Multiply {
  static constexpr int slice_bytes = pair_lanes * sizeof(Weight);

  template <int Height, int Panels = 1>
  static HWY_NOINLINE void run(const Pass& pass) {
    RegisterTile<Height> tiles[Panels];
    if (Panels == 1 && pass.resume) tiles[0].read(pass.sums, pair_lanes);
    MovingColumn<Height> column(pass.in, pass.in_stride);
    MovingPanels<Weight, Panels> weights(pass);
    const std::byte* prefetch = pass.prefetch;
#pragma GCC unroll 2
    for (int input = 0; input < pass.depth; ++input) {
      if (Panels == 1) prefetch_slice<Height, slice_bytes>(prefetch, pass.prefetch_step);
#pragma GCC unroll 4
      for (int panel = 0; panel < Panels; ++panel) add_slice(column, weights[panel], tiles[panel]);
      column.advance();
      weights.advance(pair_lanes);
      prefetch += pass.prefetch_step;
    }
#pragma GCC unroll 4
    for (int panel = 0; panel < Panels; ++panel) {
      tiles[panel].write(pass.sums + panel * Height * pair_lanes, pair_lanes);
    }
  }
};

/// Each group's products are summed exactly in integers, then scaled and added to the float sums.
template <class IntegerDot>
struct MultiplyInt8 {
  template <int Height, int Panels = 1>
  static HWY_NOINLINE void run(const Pass& pass) {
    constexpr int pairs = Panels * Height;
    float* const sums = pass.sums;
    if (!pass.resume) RegisterTile<pairs>().write(sums, pair_lanes);
    MovingColumn<Height> column(pass.in, pass.in_stride);
    MovingPanels<std::int8_t, Panels> weights(pass);
    const std::byte* prefetch = pass.prefetch;
    const std::int64_t prefetch_step = pass.prefetch_step / lines;
    for (int group = pass.depth; group > 0; --group) {
      Integers left[pairs];
      Integers right[pairs];
#pragma GCC unroll 16
      for (int pair = 0; pair < pairs; ++pair) {
        left[pair] = right[pair] =
            rotated ? hn::BitCast(ints, splat(column[pair % Height])) : hn::Zero(ints);
      }
      if constexpr (rotated) column.advance();
#pragma GCC unroll 2
      for (int line = 0; line < lines; ++line, prefetch += prefetch_step) {
        if (Panels == 1) prefetch_slice<Height, line_bytes>(prefetch, prefetch_step);
#pragma GCC unroll 4
        for (int word = 0; word < words_per_line; ++word) {
          add_word<Height, Panels>(column, weights, left, right);
          column.advance();
          weights.advance(word_inputs * pair_lanes);
        }
      }
#pragma GCC unroll 16
      for (int pair = 0; pair < pairs; ++pair) {
        VectorPair scale = load_pair(reinterpret_cast<const Bfloat*>(weights[pair / Height]));
        if constexpr (rotated) {
          const Vector unit = splat(column[pair % Height]);
          scale = {scale.left * unit, scale.right * unit};
        }
        add_scaled(left[pair], scale.left, sums + pair * pair_lanes);
        add_scaled(right[pair], scale.right, sums + pair * pair_lanes + lanes);
      }
      if constexpr (rotated) column.advance();
      weights.advance(pair_lanes * sizeof(Bfloat));
    }
  }

 private:
  static constexpr int word_inputs = IntegerDot::word_inputs;
  static constexpr bool rotated = word_inputs == 4;  ///< Only rotated activations fit in bytes.
  /// The words of activations that go with a cache line of weights, and the lines in a group.
  /// A rotated word goes with two lines, which count as one.
  static constexpr int words_per_line = cache_line_bytes / (2 * pair_lanes);
  static constexpr int lines = group_inputs / word_inputs / words_per_line;
  static constexpr int line_bytes = words_per_line * word_inputs * pair_lanes;

  template <int Height, int Panels>
  static HWY_INLINE void add_word(const MovingColumn<Height>& column,
                                  const MovingPanels<std::int8_t, Panels>& weights, Integers* left,
                                  Integers* right) {
#pragma GCC unroll 4
    for (int panel = 0; panel < Panels; ++panel) {
      const IntegerDot dot(weights[panel]);
#pragma GCC unroll 16
      for (int row = 0; row < Height; ++row)
        dot.add(column[row], left[panel * Height + row], right[panel * Height + row]);
    }
  }

  static HWY_INLINE void add_scaled(Integers products, Vector scale, float* sums) {
    store(hn::MulAdd(hn::ConvertTo(floats, products), scale, load(sums)), sums);
  }
};

/// Calls `use(kernel)` with the kernel for the matrix's type.
template <class Use>
HWY_INLINE void with_kernel(const PackedMatrix& matrix, const Use& use) {
#if HWY_TARGET == HWY_AVX3
  if (matrix.encoding == Encoding::pairs) return use(Multiply<BfloatPair>());
  if (matrix.encoding == Encoding::rotated) return use(MultiplyInt8<ByteDot>());
#endif
  if (matrix.encoding == Encoding::int8) return use(MultiplyInt8<Dot>());
  switch (matrix.dtype) {
    case DType::bf16:
      return use(Multiply<Bfloat>());
    case DType::f16:
      return use(Multiply<Half>());
    default:
      return use(Multiply<float>());
  }
}

inline void multiply_tile(const PackedMatrix& matrix, int height, const Pass& pass) {
  with_kernel(matrix, [&]<class Kernel>(Kernel) { run_with_height<Kernel>(height, pass); });
}

inline void multiply_lone_row(const PackedMatrix& matrix, const Pass& pass) {
  with_kernel(matrix, [&]<class Kernel>(Kernel) { Kernel::template run<1, row_streams>(pass); });
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
