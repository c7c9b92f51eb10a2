#include "cpu/recurrent/convolution.hpp"

#include <algorithm>

#include "core/support/check.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/recurrent/convolution.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/activation_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

constexpr int unit_channels = ConvolutionShape::unit_channels;
// A task reads 4 KiB of each row, which is enough for the core's prefetcher to follow.
constexpr int task_units = 16;

/// One unit's channels of one segment.
struct Channels {
  Rows in;      ///< The segment's rows.
  float* past;  ///< The inputs before those.
  int taps;

  /// What a tap meets at one of the rows.
  const float* input(int row, int tap) const {
    const int index = row + tap;
    return index < taps - 1 ? past + index * unit_channels : in[index - (taps - 1)];
  }

  /// The state after a row. Each input moves to an earlier place, so `to` may be `past`.
  void save(int row, float* to) const {
    for (int tap = 1; tap < taps; ++tap)
      std::copy_n(input(row, tap), in.width, to + (tap - 1) * unit_channels);
  }
};

void convolve_unit(const Channels& channels, int row, const float* weights, bool has_silu,
                   float* out) {
  const float* inputs[ConvolutionShape::max_taps];
  for (int tap = 0; tap < channels.taps; ++tap) inputs[tap] = channels.input(row, tap);
  for (int at = 0; at < channels.in.width; at += lanes) {
    Vector sum = load(weights + at);
    for (int tap = 0; tap < channels.taps; ++tap)
      sum = hn::MulAdd(load(weights + (1 + tap) * unit_channels + at), load(inputs[tap] + at), sum);
    store(has_silu ? silu(sum) : sum, out + at);
  }
}

void convolve_segment(const Rows& in, const PackedConvolution& convolution, const LayerState& state,
                      const Segment& segment, Range units, const Rows& out) {
  const ConvolutionShape& shape = convolution.shape;
  const Rows rows = in.slice(Range{0, segment.num_rows}.shifted(segment.first_row));
  Channels all[task_units];
  for (int unit = units.first; unit < units.end; ++unit) {
    const int first = unit * unit_channels;
    float* past = state.unit(segment, unit);
    if (segment.first_position == 0) std::fill_n(past, shape.unit_floats(), 0.0F);
    all[unit - units.first] = {rows.columns(first, std::min(unit_channels, in.width - first)), past,
                               shape.taps};
  }
  for (int row = 0; row < rows.count; ++row) {
    for (int unit = units.first; unit < units.end; ++unit) {
      const Channels& channels = all[unit - units.first];
      convolve_unit(channels, row, &convolution.weights[unit * (1 + shape.taps) * unit_channels],
                    convolution.has_silu, out[segment.first_row + row] + unit * unit_channels);
      if (float* to = state.snapshot(segment.first_row + row, unit)) channels.save(row, to);
      if (row + 1 == rows.count) channels.save(row, channels.past);
    }
  }
}

}  // namespace

void convolve(const Rows& in, const PackedConvolution& convolution, const LayerState& state,
              const Rows& out, ThreadPool& pool) {
  const std::span<const Segment> segments = state.batch.segments();
  const Range units{0, convolution.shape.num_units()};
  const int runs = divide_up(units.size(), task_units);
  pool.run(static_cast<int>(segments.size()) * runs, [&](int task, int) {
    convolve_segment(in, convolution, state, segments[task / runs], units.part(task % runs, runs),
                     out);
  });
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(convolve);

PackedConvolution::PackedConvolution(const ConvolutionSpec& spec)
    : shape(spec.shape), has_silu(spec.has_silu) {
  constexpr int width = ConvolutionShape::unit_channels;
  TROUPE_CHECK(shape.taps >= 2 && shape.taps <= ConvolutionShape::max_taps);
  TROUPE_CHECK(std::ssize(spec.weight) == shape.channels * shape.taps);
  TROUPE_CHECK(std::ssize(spec.bias) == shape.channels);
  weights.resize(shape.num_units() * (1 + shape.taps) * width);
  for (int channel = 0; channel < shape.channels; ++channel) {
    float* own = &weights[channel / width * (1 + shape.taps) * width + channel % width];
    own[0] = spec.bias[channel];
    for (int tap = 0; tap < shape.taps; ++tap)
      own[(1 + tap) * width] = spec.weight[channel * shape.taps + tap];
  }
}

void convolve_rows(const Rows& in, const PackedConvolution& convolution, const LayerState& state,
                   const Rows& out, ThreadPool& pool) {
  state.check_units(convolution.shape.num_units(), convolution.shape.unit_floats());
  HWY_DYNAMIC_DISPATCH(convolve)(in, convolution, state, out, pool);
}

}  // namespace troupe::cpu
#endif
