// Random quantized matrices, with the codec of each real format.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "core/support/arithmetic.hpp"
#include "model/device/codec.hpp"
#include "model/device/tensor.hpp"

namespace troupe::test {

struct NamedCodec {
  std::string name;
  Codec codec;
};

inline std::vector<NamedCodec> real_codecs() {
  using enum ScaleType;
  constexpr std::array<std::int8_t, 16> fp4{0, 1,  2,  3,  4,  6,  8,  12,
                                            0, -1, -2, -3, -4, -6, -8, -12};
  constexpr std::array<std::int8_t, 16> iq4{-127, -104, -83, -65, -49, -35, -22, -10,
                                            1,    13,   25,  38,  53,  69,  89,  113};
  const auto plain = [](int bits, int zero, int span, ScaleType type, bool minimums = false) {
    return Codec{.bits = bits,
                 .zero = zero,
                 .span_size = span,
                 .scale_type = type,
                 .has_minimums = minimums};
  };
  const auto k_quant = [&](int bits, int zero, int group, bool minimums) {
    Codec codec = plain(bits, zero, 256, f16, minimums);
    codec.group_size = group;
    codec.sub_scale_type = SubScaleType::int8;
    codec.has_nibble_subs = bits == 2;
    return codec;
  };
  const auto with_points = [&](int bits, int span, ScaleType type) {
    Codec codec = plain(bits, 0, span, type);
    codec.has_zero_points = true;
    return codec;
  };
  const auto with_table = [](Codec codec, const std::array<std::int8_t, 16>& table) {
    codec.kind = CodeKind::table;
    codec.table = table;
    return codec;
  };
  const Codec nvfp4{.bits = 4, .group_size = 16, .sub_scale_type = SubScaleType::e4m3};
  return {{"Q8_0", plain(8, 128, 32, f16)},
          {"Q4_0", plain(4, 8, 32, f16)},
          {"Q4_1", plain(4, 0, 32, f16, true)},
          {"Q5_0", plain(5, 16, 32, f16)},
          {"Q5_1", plain(5, 0, 32, f16, true)},
          {"Q2_K", k_quant(2, 0, 16, true)},
          {"Q3_K", k_quant(3, 4, 16, false)},
          {"Q4_K", k_quant(4, 0, 32, true)},
          {"Q5_K", k_quant(5, 0, 32, true)},
          {"Q6_K", k_quant(6, 32, 16, false)},
          {"IQ4_NL", with_table(plain(4, 0, 32, f16), iq4)},
          {"IQ4_XS", with_table(k_quant(4, 0, 32, false), iq4)},
          {"MXFP4", with_table(plain(4, 0, 32, power_of_two), fp4)},
          {"NVFP4", with_table(nvfp4, fp4)},
          {"int4 by 128", plain(4, 8, 128, bf16)},
          {"int4 by 16", plain(4, 8, 16, f32)},
          {"int4 with zero points", with_points(4, 128, f16)},
          {"int4 by row, with zero points", with_points(4, 0, f16)},
          {"int8 by row", plain(8, 128, 0, bf16)},
          {"int8 with zero points", with_points(8, 64, f32)},
          {"FP8 in blocks", {.kind = CodeKind::e4m3, .bits = 8, .span_size = 128}},
          {"FP8 by row", {.kind = CodeKind::e4m3, .bits = 8, .scale_type = bf16}}};
}

inline Codec real_codec(const std::string& name) {
  const std::vector<NamedCodec> all = real_codecs();
  return all.at(std::ranges::find(all, name, &NamedCodec::name) - all.begin()).codec;
}

/// Every field takes the whole range that it has in the real formats, and no weight is above 1.
class RandomCodes final : public CodedMatrix {
 public:
  RandomCodes(const Codec& codec, int rows, int cols, unsigned seed, bool is_reordered = false)
      : CodedMatrix("random codes", codec),
        cols_(cols),
        span_(codec.span_size > 0 ? codec.span_size : cols),
        group_(codec.group_size > 0 ? codec.group_size : span_),
        random_(seed) {
    for (int row = 0; row < rows; ++row) rows_.push_back(random_row());
    if (!is_reordered) return;
    order_.resize(cols);
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::shuffle(order_, random_);
  }

  TensorView view(DType dtype = DType::f32) const {
    return view_of(*this, dtype, std::ssize(rows_), cols_);
  }

  /// For a test to put chosen values in.
  CodedRow& row(int index) { return rows_.at(index); }

  void read(std::int64_t row, std::int64_t first, std::int64_t count, CodedRow& to) const override {
    const auto copy = [&](const auto& all, std::int64_t size, auto& part) {
      part.clear();
      if (all.empty()) return;
      part.assign(all.begin() + first / size, all.begin() + divide_up(first + count, size));
    };
    const CodedRow& from = rows_[row];
    copy(from.codes, 1, to.codes);
    copy(from.scales, span_, to.scales);
    copy(from.minimums, span_, to.minimums);
    copy(from.sub_scales, group_, to.sub_scales);
    copy(from.sub_minimums, group_, to.sub_minimums);
    copy(from.zero_points, group_, to.zero_points);
  }

  std::span<const std::int32_t> input_order() const override { return order_; }

 private:
  std::uint8_t below(int end) { return static_cast<std::uint8_t>(random_() % end); }

  /// Exact in the codec's type, and from half of `bound`, a power of two, up to it.
  float random_scale(float bound) {
    const ScaleType type = codec().scale_type;
    if (type == ScaleType::power_of_two) return bound / static_cast<float>(1 << below(3));
    // A small float16 is subnormal, with steps of 2^-24.
    const float f16_steps = std::min(1024.0F, bound * 0x1p23F);
    const float steps = type == ScaleType::f32 ? 0x1p23F : type == ScaleType::f16 ? f16_steps : 128;
    const auto step = static_cast<float>(random_() % static_cast<unsigned>(steps));
    const bool is_negative = type == ScaleType::f16 && below(4) == 0;
    return (is_negative ? -bound : bound) / 2 * (1 + step / steps);
  }

  /// The K-quants' sub-scales have 4, 6 or 8 bits, and a sign unless there are minimums.
  int sub_scale_range() const {
    if (codec().sub_scale_type == SubScaleType::none) return 1;
    if (codec().sub_scale_type == SubScaleType::e4m3) return 512;
    return codec().bits == 2 ? 16 : codec().bits == 6 ? 256 : 64;
  }

  std::uint8_t random_sub_scale() {
    if (codec().sub_scale_type == SubScaleType::e4m3) return below(127);
    const int range = sub_scale_range();
    return static_cast<std::uint8_t>(below(range) - (codec().has_minimums ? 0 : range / 2));
  }

  CodedRow random_row() {
    const Codec& format = codec();
    const bool is_fp8 = format.kind == CodeKind::e4m3;
    int largest = is_fp8 ? 512 : 1 << format.bits;
    if (format.kind == CodeKind::table) largest = -std::ranges::min(format.table);
    const float minimum_bound = 0.5F / static_cast<float>(sub_scale_range());
    const float bound =
        minimum_bound / static_cast<float>(std::bit_ceil(static_cast<unsigned>(largest)));
    CodedRow row;
    while (std::ssize(row.codes) < cols_) {
      const std::uint8_t code = below(1 << format.bits);
      if (!is_fp8 || !std::isnan(from_e4m3(code))) row.codes.push_back(code);
    }
    for (int first = 0; first < cols_; first += span_) {
      row.scales.push_back(random_scale(bound));
      if (format.has_minimums) row.minimums.push_back(random_scale(minimum_bound));
    }
    for (int first = 0; first < cols_; first += group_) {
      if (format.has_zero_points) row.zero_points.push_back(below(1 << format.bits));
      if (format.sub_scale_type == SubScaleType::none) continue;
      row.sub_scales.push_back(random_sub_scale());
      if (format.has_minimums) row.sub_minimums.push_back(below(sub_scale_range()));
    }
    return row;
  }

  int cols_;
  int span_;
  int group_;
  std::mt19937 random_;
  std::vector<CodedRow> rows_;
  std::vector<std::int32_t> order_;
};

}  // namespace troupe::test
