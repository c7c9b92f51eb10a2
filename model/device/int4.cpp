#include "model/device/int4.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/support/arithmetic.hpp"
#include "model/device/convert.hpp"

namespace troupe {
namespace {

constexpr int run_size = 32;
constexpr int usual_bits = 4;
constexpr int head_bits = 6;

/// The largest weight of a run is tried at each of these distances beyond the lowest code.
constexpr std::array overshoots{0.0F, -0.25F, 0.25F, -0.5F, 0.5F, -0.75F, 0.75F, -1.0F};

using Run = std::span<const float, run_size>;

/// The nearest integer from -`zero` to `zero` - 1, in a form that compilers vectorize.
float nearest_level(float value, float zero) {
  constexpr float rounder = 0x1.8p23F;
  return std::min(std::max(value + rounder, rounder - zero), rounder + zero - 1) - rounder;
}

/// Each candidate gives the weights their levels, and then takes the scale of least squared error
/// for those. An error counts in proportion to the size of its weight, which on SmolLM2 diverges
/// less than counting all alike, or by their squares.
float search_scale(Run run, float zero) {
  float least = 0;
  float greatest = 0;
  for (const float weight : run) {
    least = std::min(least, weight);
    greatest = std::max(greatest, weight);
  }
  const float peak = greatest > -least ? greatest : least;
  if (std::abs(peak) < 0x1p-100F) return 0;
  const float reciprocal = -1 / peak;
  std::array<float, overshoots.size()> products{};
  std::array<float, overshoots.size()> squares{};
  for (const float weight : run) {
    const float share = weight * reciprocal;
    const float importance = std::abs(share);
#pragma GCC unroll 2
    for (std::size_t at = 0; at < overshoots.size(); ++at) {
      const float level = nearest_level(share * (zero + overshoots[at]), zero);
      products[at] += importance * level * share;
      squares[at] += importance * level * level;
    }
  }
  std::size_t best = 0;
  for (std::size_t at = 1; at < overshoots.size(); ++at) {
    if (products[at] * products[at] * squares[best] > products[best] * products[best] * squares[at])
      best = at;
  }
  return -peak * (products[best] / squares[best]);
}

/// Returns the scale.
float round_run(Run run, int zero, std::uint8_t* codes) {
  float scale = search_scale(run, zero);
  std::array<std::byte, size_of(DType::bf16)> stored{};
  narrow({&scale, 1}, DType::bf16, stored.data());
  widen(stored.data(), DType::bf16, {&scale, 1});
  const float reciprocal = scale == 0 ? 0 : 1 / scale;
  std::array<std::uint8_t, run_size> rounded{};
  for (int at = 0; at < run_size; ++at)
    rounded[at] = static_cast<int>(nearest_level(run[at] * reciprocal, zero)) + zero;
  std::ranges::copy(rounded, codes);
  return scale;
}

class RoundedMatrix final : public CodedMatrix {
 public:
  RoundedMatrix(const TensorView& floats, int bits)
      : CodedMatrix("a matrix that --quantization rounds", {.bits = bits,
                                                            .zero = 1 << (bits - 1),
                                                            .span_size = run_size,
                                                            .scale_type = ScaleType::bf16}),
        floats_(floats) {}

  void read(std::int64_t row, std::int64_t first, std::int64_t count, CodedRow& to) const override {
    // A last run that is asked for in part is still rounded whole.
    const std::int64_t padded = round_up(count, run_size);
    const TensorView part = floats_.slice_cols(first, std::min(padded, floats_.cols - first));
    thread_local std::vector<float> weights;
    weights.assign(padded, 0);
    widen_row(part, row, std::span(weights).first(part.cols));
    to.codes.resize(padded);
    to.scales.clear();
    for (std::int64_t at = 0; at < padded; at += run_size)
      to.scales.push_back(round_run(Run(&weights[at], run_size), codec().zero, &to.codes[at]));
    to.codes.resize(count);
    to.minimums.clear();
    for (auto* lacked : {&to.sub_scales, &to.sub_minimums, &to.zero_points}) lacked->clear();
  }

 private:
  TensorView floats_;
};

}  // namespace

std::vector<std::unique_ptr<CodedMatrix>> round_to_int4(MatrixSpec& spec) {
  std::vector<std::unique_ptr<CodedMatrix>> matrices;
  const int bits = spec.input_sizes.empty() ? usual_bits : head_bits;
  const auto round = [&](TensorView& view) {
    if (view.coded != nullptr || spec.is_exact) return;
    matrices.push_back(std::make_unique<RoundedMatrix>(view, bits));
    view = view_of(*matrices.back(), view.dtype, view.rows, view.cols);
  };
  std::ranges::for_each(spec.parts, round);
  if (spec.gate) round(*spec.gate);
  return matrices;
}

}  // namespace troupe
