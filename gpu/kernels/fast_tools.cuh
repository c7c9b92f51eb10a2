// Decodes runs of weights in registers, two at an instruction, and feeds them to the tensor cores.
//
// A sum does not depend on the order of its terms, so a tile's 16 inputs need not be neighbours:
// each lane gives those of its own run, for both factors. Weights therefore go straight from
// 16-byte loads to the tensor cores, with no shared memory and no special layout. In a step, the
// four lanes of a group take four runs that are side by side, of each of the group's four outputs.
#pragma once

#include "gpu/kernels/fast_kernels.hpp"
#include "gpu/kernels/kernel_tools.cuh"
#include "gpu/kernels/ptx.cuh"

namespace troupe::cuda {

inline constexpr int group_lanes = 4;
inline constexpr int lane_outputs = 4;
/// The rows of one tile of the tensor cores.
inline constexpr int tile_rows = 8;

template <FastFormat Format>
inline constexpr int run_packs = Format == FastFormat::floats ? 1
                                 : Format == FastFormat::fp8  ? 2
                                                              : 4;
template <FastFormat Format>
inline constexpr int run_inputs = run_packs<Format> * pack_size;
template <FastFormat Format>
inline constexpr int step_inputs = run_inputs<Format> * group_lanes;

/// A run as it was loaded. Nothing is converted yet, so that nothing waits for the loads.
struct Run {
  uint4 codes;
  unsigned scale;
  unsigned of_group;  ///< A zero point, a sub-scale, or NVFP4's two sub-scales.
  unsigned minimum;
  unsigned sub_minimum;
};

/// Pairs. `second_scale` is for the later half of an FP4 run, and the last two are for integers.
struct RunTerms {
  unsigned scale;
  unsigned second_scale;
  unsigned offset;
  unsigned addend;
};

template <class Word>
__device__ __forceinline__ unsigned load_word(const std::uint8_t* row, unsigned field,
                                              unsigned index) {
  return __ldg(reinterpret_cast<const Word*>(row + (field + index * unsigned{sizeof(Word)})));
}

template <FastFormat Format>
__device__ __forceinline__ Run load_run(const FastWeights& weights, const std::uint8_t* row,
                                        unsigned column) {
  const RowLayout& layout = weights.layout;
  const unsigned span = column >> weights.span_shift;
  const unsigned group = column >> weights.group_shift;
  Run run{load_once(row + column / run_inputs<Format> * run_bytes)};
  if constexpr (Format == FastFormat::int4) {
    run.scale = load_word<std::uint16_t>(row, layout.scales, span);
    run.of_group = layout.zero_points != 0 ? load_word<std::uint8_t>(row, layout.zero_points, group)
                                           : weights.zero;
  } else if constexpr (Format == FastFormat::int4_k) {
    run.scale = load_word<std::uint16_t>(row, layout.scales, span);
    run.minimum = load_word<std::uint16_t>(row, layout.minimums, span);
    run.of_group = load_word<std::uint8_t>(row, layout.sub_scales, group);
    run.sub_minimum = load_word<std::uint8_t>(row, layout.sub_minimums, group);
  } else if constexpr (Format == FastFormat::mxfp4) {
    run.scale = load_word<std::uint8_t>(row, layout.scales, span);
  } else if constexpr (Format != FastFormat::floats) {
    run.scale = load_word<std::uint32_t>(row, layout.scales, span);
  }
  if constexpr (Format == FastFormat::nvfp4) {
    run.of_group = load_word<std::uint16_t>(row, layout.sub_scales, group / 2);
  }
  return run;
}

__device__ __forceinline__ float low_f16(unsigned word) {
  return __half2float(__ushort_as_half(static_cast<unsigned short>(word)));
}

/// A scale may be beyond float16 where its codes are zero, and infinity would make NaN of those.
template <class T>
__device__ __forceinline__ unsigned scale_pair(float scale) {
  if constexpr (std::is_same_v<T, __half>) scale = fminf(fmaxf(scale, -65504.0F), 65504.0F);
  return pair_of<T>(scale);
}

/// The bits of 1024 in f16 and of 128 in bf16, where the last place of the fraction is worth 1.
template <class T>
inline constexpr unsigned unit_place_pair = std::is_same_v<T, __half> ? 0x64006400 : 0x43004300;
template <class T>
inline constexpr unsigned pair_of_ones = std::is_same_v<T, __half> ? 0x3C003C00 : 0x3F803F80;
inline constexpr unsigned pair_signs = 0x80008000;

/// The top byte of each half as E4M3, times 2^-8. Its bits fit the 16-bit type's lowest exponents.
template <class T>
__device__ __forceinline__ unsigned decode_e4m3(unsigned word) {
  if constexpr (std::is_same_v<T, __half>) {
    return and_or(word >> 1, 0x3F803F80, word & pair_signs);
  } else {
    constexpr unsigned two_to_112 = 0x77807780;
    return multiply_pairs<T>(and_or(word >> 4, 0x07F007F0, word & pair_signs), two_to_112);
  }
}

/// The top nibble of each half as E2M1, doubled as in the codec's table.
template <class T>
__device__ __forceinline__ unsigned decode_e2m1(unsigned word) {
  if constexpr (std::is_same_v<T, __half>) {
    constexpr unsigned two_to_15 = 0x78007800;
    return multiply_pairs<T>(and_or(word >> 3, 0x0E000E00, word & pair_signs), two_to_15);
  } else {
    constexpr unsigned two_to_127 = 0x7F007F00;
    return multiply_pairs<T>(and_or(word >> 6, 0x01C001C0, word & pair_signs), two_to_127);
  }
}

template <class T, FastFormat Format>
__device__ __forceinline__ RunTerms terms_of(const FastWeights& weights, const Run& run) {
  constexpr unsigned minus_unit_place = pair_signs | unit_place_pair<T>;
  if constexpr (Format == FastFormat::int4) {
    const float scale = weights.scale_type == ScaleType::f16 ? low_f16(run.scale)
                                                             : __uint_as_float(run.scale << 16);
    return {.scale = scale_pair<T>(scale), .offset = minus_unit_place + run.of_group * 0x10001};
  } else if constexpr (Format == FastFormat::int4_k) {
    const auto sub_scale = static_cast<float>(static_cast<std::int8_t>(run.of_group));
    return {.scale = scale_pair<T>(low_f16(run.scale) * sub_scale),
            .offset = minus_unit_place,
            .addend = pair_of<T>(-low_f16(run.minimum) * static_cast<float>(run.sub_minimum))};
  } else if constexpr (Format == FastFormat::mxfp4) {
    // The byte's bias is 1 more than float32's. A scale below 2^-126 becomes zero.
    const unsigned scale = scale_pair<T>(__uint_as_float((max(run.scale, 1U) - 1) << 23));
    return {scale, scale};
  } else if constexpr (Format == FastFormat::nvfp4) {
    const float scale = __uint_as_float(run.scale) * 0x1p8F;
    const unsigned subs = decode_e4m3<__half>(__byte_perm(run.of_group, 0, 0x1404));
    return {scale_pair<T>(scale * low_f16(subs)), scale_pair<T>(scale * low_f16(subs >> 16))};
  } else {
    return {scale_pair<T>(__uint_as_float(run.scale) * 0x1p8F)};
  }
}

/// `index` must be a constant once loops are unrolled, as must `pack` and `pair` below.
__device__ __forceinline__ unsigned word_of(const uint4& words, int index) {
  return index == 0 ? words.x : index == 1 ? words.y : index == 2 ? words.z : words.w;
}

template <class T, FastFormat Format>
__device__ __forceinline__ unsigned decode_pair(const uint4& codes, const RunTerms& terms, int pack,
                                                int pair) {
  if constexpr (Format == FastFormat::floats) {
    return word_of(codes, pair);
  } else if constexpr (Format == FastFormat::fp8) {
    const unsigned word = word_of(codes, 2 * pack + pair / 2);
    const unsigned spread = __byte_perm(word, 0, pair % 2 == 0 ? 0x1404 : 0x3424);
    return multiply_pairs<T>(decode_e4m3<T>(spread), terms.scale);
  } else if constexpr (Format == FastFormat::mxfp4 || Format == FastFormat::nvfp4) {
    return multiply_pairs<T>(decode_e2m1<T>(word_of(codes, pack) << (12 - 4 * pair)),
                             pack < 2 ? terms.scale : terms.second_scale);
  } else {
    const unsigned raised =
        and_or(word_of(codes, pack) >> 4 * pair, 0x000F000F, unit_place_pair<T>);
    const unsigned centred = multiply_add_pairs<T>(raised, pair_of_ones<T>, terms.offset);
    return multiply_add_pairs<T>(centred, terms.scale, terms.addend);
  }
}

template <class T, FastFormat Format>
__device__ __forceinline__ uint4 decode_run_pack(const uint4& codes, const RunTerms& terms,
                                                 int pack) {
  return {
      decode_pair<T, Format>(codes, terms, pack, 0), decode_pair<T, Format>(codes, terms, pack, 1),
      decode_pair<T, Format>(codes, terms, pack, 2), decode_pair<T, Format>(codes, terms, pack, 3)};
}

__device__ __forceinline__ int lane_in_group() {
  return static_cast<int>(threadIdx.x % group_lanes);
}

__device__ __forceinline__ int group_in_warp() {
  return static_cast<int>(threadIdx.x % warp_lanes / group_lanes);
}

/// A lane's share of one step of the weights.
struct Step {
  uint4 codes[lane_outputs];
  RunTerms terms[lane_outputs];
};

/// Loads the steps of a lane's four outputs. Past the matrix's last outputs or run it reads the
/// last.
template <class T, FastFormat Format>
class StepLoader {
 public:
  /// `first_output` is the warp's.
  __device__ StepLoader(const FastWeights& weights, const std::uint8_t* matrix, int first_output) {
    const std::int64_t output =
        min(first_output + group_in_warp() * lane_outputs, weights.outputs - lane_outputs);
    first_row_ = matrix + output * weights.layout.bytes;
  }

  __device__ __forceinline__ void start(const FastWeights& weights, int first_input) {
    constexpr int size = run_inputs<Format>;
    const int column = min(first_input + lane_in_group() * size, weights.inputs - size);
#pragma unroll
    for (unsigned i = 0; i < lane_outputs; ++i) {
      runs_[i] = load_run<Format>(weights, first_row_ + i * weights.layout.bytes, column);
    }
  }

  /// Waits for the step that was last started.
  __device__ __forceinline__ Step take(const FastWeights& weights) const {
    Step step;
#pragma unroll
    for (int i = 0; i < lane_outputs; ++i) {
      step.codes[i] = runs_[i].codes;
      step.terms[i] = terms_of<T, Format>(weights, runs_[i]);
    }
    return step;
  }

 private:
  const std::uint8_t* first_row_;
  Run runs_[lane_outputs];
};

/// A lane's sums in one tile: its four outputs, for rows 2t and 2t + 1, where t is its place in its
/// group.
struct TileSums {
  float at[2 * lane_outputs];

  __device__ float of(int output, int row) const { return at[2 * output + row]; }
};

/// Adds a step to the sums of the first `rows` rows. `in(tile, pack)` gives that pack of the lane's
/// run, in row `group_in_warp()` of the tile, with zeros past the last input. The whole warp must
/// call it.
template <class T, FastFormat Format, int Tiles, class In>
__device__ __forceinline__ void add_step(const Step& step, int rows, In in, TileSums* sums) {
#pragma unroll
  for (int pack = 0; pack < run_packs<Format>; ++pack) {
    uint4 own[lane_outputs];
#pragma unroll
    for (int i = 0; i < lane_outputs; ++i) {
      own[i] = decode_run_pack<T, Format>(step.codes[i], step.terms[i], pack);
    }
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      // Skipping two tiles at once leaves the compiler room to overlap their loads.
      const int first_row = (Tiles > 2 ? tile / 2 * 2 : tile) * tile_rows;
      if (first_row > 0 && first_row >= rows) break;
      const uint4 inputs = in(tile, pack);
#pragma unroll
      for (int i = 0; i < lane_outputs; i += 2) {
        const uint4 &low = own[i], &high = own[i + 1];
        float* to = sums[tile].at + 2 * i;
        multiply_add_tile<T>(to, {low.x, high.x, low.y, high.y}, inputs.x, inputs.y);
        multiply_add_tile<T>(to, {low.z, high.z, low.w, high.w}, inputs.z, inputs.w);
      }
    }
  }
}

/// Calls `use<T, Format>()` for the type and the format.
template <class Use>
void with_format(DType dtype, FastFormat format, const Use& use) {
  with_element(dtype, [&]<class T>(T) {
    switch (format) {
      case FastFormat::floats:
        return use.template operator()<T, FastFormat::floats>();
      case FastFormat::int4:
        return use.template operator()<T, FastFormat::int4>();
      case FastFormat::int4_k:
        return use.template operator()<T, FastFormat::int4_k>();
      case FastFormat::mxfp4:
        return use.template operator()<T, FastFormat::mxfp4>();
      case FastFormat::nvfp4:
        return use.template operator()<T, FastFormat::nvfp4>();
      case FastFormat::fp8:
        return use.template operator()<T, FastFormat::fp8>();
    }
  });
}

}  // namespace troupe::cuda
