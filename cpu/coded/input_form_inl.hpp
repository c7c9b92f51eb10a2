// Brings a row of activations to an InputForm.
#if defined(TROUPE_CPU_INPUT_FORM_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_INPUT_FORM_INL
#undef TROUPE_CPU_INPUT_FORM_INL
#else
#define TROUPE_CPU_INPUT_FORM_INL
#endif

#include <bit>
#include <cstring>

#include "cpu/coded/byte_dot_inl.hpp"
#include "cpu/coded/coded_kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// In stored order, and 0 past the end.
HWY_INLINE float input_at(const float* row, const InputForm& form, int at) {
  if (at >= form.inputs) return 0;
  return row[form.order != nullptr ? form.order[at] : at];
}

inline void copy_inputs(const float* row, const InputForm& form, int height, InputWord* to) {
  const int end = round_up(form.inputs, step_inputs);
  for (int at = 0; at < end; ++at, to += height)
    *to = std::bit_cast<InputWord>(input_at(row, form, at));
}

/// Of a link whose first two inputs in each four add up to `low`, and whose last two to `high`.
HWY_INLINE void write_header(const InputForm& form, float unit, int low, int high, int height,
                             InputWord* to) {
  to[0] = static_cast<InputWord>(correction_for(form, low, high));
  to[height] = std::bit_cast<InputWord>(unit);
  to[2 * height] = std::bit_cast<InputWord>(unit * static_cast<float>(low + high));
}

/// Rounds one link, given the value of the integer 1 and its reciprocal.
HWY_INLINE void round_to_shorts(const float* link, float unit, float reciprocal,
                                const InputForm& form, int height, InputWord* to) {
  std::int32_t rounded[rounded_inputs];
  Integers sums = hn::Zero(ints);
  for (int at = 0; at < form.link_inputs; at += lanes) {
    const Integers integers = hn::NearestInt(load(link + at) * splat(reciprocal));
    hn::StoreU(integers, ints, rounded + at);
    sums += integers;
  }
  write_header(form, unit, hn::GetLane(hn::SumOfLanes(ints, sums)), 0, height, to);
  to += InputForm::header_words * height;
  for (int at = 0; at < form.link_inputs; at += 4, to += 2 * height) {
    to[0] = (rounded[at] & 0xffff) | rounded[at + 2] << 16;
    to[height] = (rounded[at + 1] & 0xffff) | rounded[at + 3] << 16;
  }
}

HWY_INLINE void round_to_bytes(const float* link, float unit, float reciprocal,
                               const InputForm& form, int height, InputWord* to) {
  constexpr hn::Rebind<std::int8_t, Floats> bytes;
  std::int8_t rounded[rounded_inputs];
  Integers sums = hn::Zero(ints);
  for (int at = 0; at < form.link_inputs; at += lanes) {
    const Integers integers = hn::NearestInt(load(link + at) * splat(reciprocal));
    hn::StoreU(hn::DemoteTo(bytes, integers), bytes, rounded + at);
    sums += integers;
  }
  // The sums of each word's first two bytes, plus 2^16 times those of its last two. A CPU that
  // multiplies bytes has whole words in a vector.
  const auto is_high = hn::TestBit(hn::Iota(ints, 0), hn::Set(ints, 2));
  sums = hn::IfThenElse(is_high, hn::ShiftLeft<16>(sums), sums);
  const std::int64_t both = hn::GetLane(hn::SumOfLanes(ints, sums));
  const int low = static_cast<std::int16_t>(both);
  const int high = static_cast<int>((both - low) >> 16);
  write_header(form, unit, low, high, height, to);
  to += InputForm::header_words * height;
  for (int at = 0; at < form.link_inputs; at += 4, to += height)
    std::memcpy(to, rounded + at, sizeof(InputWord));
}

/// A run that is not finite gets a unit of NaN, which reaches every output.
inline void round_inputs(const float* row, const InputForm& form, int height, InputWord* to) {
  const bool is_wide = form.method == Method::wide;
  const float largest = is_wide ? 127 * 256 : 127;
  constexpr float least_size = 0x1p-112F;  // A run that is smaller has no finite reciprocal.
  for (int first = 0; first < form.inputs; first += rounded_inputs) {
    const float* run = row + first;
    float gathered[rounded_inputs];
    if (form.order != nullptr || first + rounded_inputs > form.inputs) {
      for (int at = 0; at < rounded_inputs; ++at) gathered[at] = input_at(row, form, first + at);
      run = gathered;
    }
    Vector sizes = splat(0);
    FiniteCheck check;
#pragma GCC unroll 4
    for (int at = 0; at < rounded_inputs; at += lanes) {
      check.add(load(run + at));
      sizes = hn::Max(sizes, hn::Abs(load(run + at)));
    }
    const float size = max_of(sizes);
    const float unit = check.passed() ? size / largest : not_a_number;
    const float reciprocal = size > least_size ? largest / size : 0;
    for (int at = 0; at < rounded_inputs && first + at < form.inputs; at += form.link_inputs) {
      is_wide ? round_to_shorts(run + at, unit, reciprocal, form, height, to)
              : round_to_bytes(run + at, unit, reciprocal, form, height, to);
      to += form.link_words() * height;
    }
  }
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
