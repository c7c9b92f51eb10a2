// The tokens still in the running for a draw, narrowed without sorting them.
#if defined(TROUPE_CPU_SHORTLIST_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_SHORTLIST_INL
#undef TROUPE_CPU_SHORTLIST_INL
#else
#define TROUPE_CPU_SHORTLIST_INL
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>

#include "core/ids.hpp"
#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// Sums are taken in float32 over this many tokens, and in float64 beyond.
inline constexpr int chunk_tokens = 32 * lanes;
inline constexpr int pivot_samples = 15;

// A selection keeps the likeliest tokens until their measures add up to a target.

/// Measures each token as 1.
struct Count {
  HWY_INLINE Vector operator()(Vector /*logits*/) const { return splat(1); }

  /// Which of the samples, in descending order, is likely to lie just below the cut.
  static int pivot_rank(double target, int size) {
    return std::min(pivot_samples - 1, static_cast<int>(pivot_samples * target / size));
  }
};

/// Measures each token by its probability, relative to the likeliest's.
struct Mass {
  Mass(float greatest, float temperature)
      : max_logit(greatest),
        scale(std::clamp(log2_e / temperature, std::numeric_limits<float>::min(), max_float)) {}

  HWY_INLINE Vector operator()(Vector logits) const {
    return power_of_two((logits - splat(max_logit)) * splat(scale));
  }

  /// A few tokens may hold nearly all the mass, so a sample says little about it.
  static int pivot_rank(double /*target*/, int /*size*/) { return pivot_samples / 2; }

  float max_logit;
  float scale;  ///< Positive and finite, so that its products with 0 and infinity are numbers.
};

/// Keeps the tokens above `logit`, and the first `ties` of those at it.
struct Cut {
  float logit = 0;
  int ties = std::numeric_limits<int>::max();
};

/// Writes a whole vector, whose first lanes are the chosen ones.
#if HWY_TARGET == HWY_AVX2
// Highway 1.0.3 rebuilds its own table on the stack at every call, which made top-p five times
// slower.
inline constexpr auto chosen_lanes = [] {
  std::array<std::array<std::int32_t, lanes>, 1 << lanes> table{};
  for (unsigned bits = 0; bits < table.size(); ++bits) {
    for (int lane = 0, count = 0; lane < lanes; ++lane) {
      if ((bits >> lane & 1) != 0) table[bits][count++] = lane;
    }
  }
  return table;
}();

template <class Tag>
HWY_INLINE void append(Tag tag, hn::Vec<Tag> values, Mask chosen, hn::TFromD<Tag>* to) {
  std::uint8_t bits[8];
  hn::StoreMaskBits(floats, chosen, bits);
  const auto order = hn::SetTableIndices(tag, chosen_lanes[bits[0]].data());
  hn::StoreU(hn::TableLookupLanes(values, order), tag, to);
}
#else
template <class Tag>
HWY_INLINE void append(Tag tag, hn::Vec<Tag> values, Mask chosen, hn::TFromD<Tag>* to) {
  hn::StoreU(hn::Compress(values, hn::RebindMask(tag, chosen)), tag, to);
}
#endif

/// In id order. A banned token's logit is minus infinity, as is the padding to whole vectors.
class Shortlist {
 public:
  static constexpr int num_arrays = 3;

  /// `scratch` is three arrays `stride` apart, each with two vectors to spare after the logits.
  Shortlist(float* scratch, std::int64_t stride)
      : logits_(scratch),
        spare_(scratch + stride),
        tokens_(reinterpret_cast<TokenId*>(scratch + 2 * stride)) {}

  int size() const { return size_; }
  TokenId token(int index) const { return tokens_[index]; }
  float& logit(int index) { return logits_[index]; }

  /// Starts again with every token, banning those whose bit is clear if there is a mask. No
  /// logit may be NaN or plus infinity.
  void fill(const float* logits, int count, const std::uint32_t* mask) {
    const auto lane_bits = hn::Set(ints, 1) << hn::Iota(ints, 0);
    auto tokens = hn::Iota(ints, 0);
    float* const logits_out = logits_;
    TokenId* const tokens_out = tokens_;
    for (int at = 0; at < count; at += lanes, tokens += hn::Set(ints, lanes)) {
      Vector logit = load(logits + at);
      if (mask != nullptr) {
        const auto bits = hn::Set(ints, static_cast<std::int32_t>(mask[at / 32] >> at % 32));
        const Mask allowed = hn::RebindMask(floats, hn::TestBit(bits, lane_bits));
        logit = hn::IfThenElse(allowed, logit, splat(-infinity));
      }
      store(logit, logits_out + at);
      hn::StoreU(tokens, ints, tokens_out + at);
    }
    resize(count);
  }

  /// Keeps the first `size` tokens.
  void resize(int size) {
    size_ = size;
    store(splat(-infinity), logits_ + size);
    store(splat(-infinity), logits_ + size + lanes);
  }

  float max_logit() const {
    Vector even = splat(-infinity);
    Vector odd = even;
    for (int at = 0; at < size_; at += 2 * lanes) {
      even = hn::Max(even, load(logits_ + at));
      odd = hn::Max(odd, load(logits_ + at + lanes));
    }
    const Vector greatest = hn::Max(even, odd);
    // Highway's portable form of the reduction never gives minus infinity.
    return hn::AllTrue(floats, hn::Eq(greatest, splat(-infinity))) ? -infinity : max_of(greatest);
  }

  /// The lowest id with this logit, which some token must have.
  TokenId first_with(float logit) const {
    int at = 0;
    while (hn::AllFalse(floats, hn::Eq(load(logits_ + at), splat(logit)))) at += lanes;
    return tokens_[at + hn::FindFirstTrue(floats, hn::Eq(load(logits_ + at), splat(logit)))];
  }

  double total(const Mass& mass) const { return split(logits_, size_, -infinity, mass).above; }

  /// Keeps the fewest likeliest tokens whose measures reach `target`, and at least one.
  template <class Measure>
  void keep_likeliest(double target, const Measure& measure) {
    keep(find_cut(target, measure));
  }

  /// Drops the banned tokens too.
  void keep(Cut cut) {
    const Vector least = splat(std::max(cut.logit, -max_float));
    float* const logits = logits_;
    TokenId* const tokens = tokens_;
    int kept = 0;
    int ties = 0;
    for (int at = 0, end = size_; at < end; at += lanes) {
      const Vector logit = load(logits + at);
      const Mask chosen = hn::Ge(logit, least);
      if (hn::AllFalse(floats, chosen)) continue;
      append(floats, logit, chosen, logits + kept);
      append(ints, hn::LoadU(ints, tokens + at), chosen, tokens + kept);
      kept += hn::CountTrue(floats, chosen);
      ties += hn::CountTrue(floats, hn::Eq(logit, least));
    }
    resize(kept);
    if (ties > cut.ties) drop_late_ties(cut);
  }

  /// The token in whose share of the mass `uniform` falls.
  TokenId draw(const Mass& mass, float uniform) {
    double total = 0;
    for (int first = 0; first < size_; first += chunk_tokens) {
      const float sum = split(logits_ + first, chunk_size(first), -infinity, mass).above;
      spare_[first / chunk_tokens] = sum;
      total += sum;
    }
    double left = total * uniform;
    const int first = chunk_tokens * walk(spare_, (size_ - 1) / chunk_tokens + 1, left);
    for (int at = 0; at < chunk_size(first); at += lanes) {
      store(mass(load(logits_ + first + at)), spare_ + at);
    }
    return tokens_[first + walk(spare_, chunk_size(first), left)];
  }

 private:
  /// The measures of the tokens above a pivot, and how many are at it.
  struct Split {
    double above = 0;
    int ties = 0;
  };

  template <class Measure>
  static Split split(const float* logits, int size, float pivot, Measure measure) {
    Split result;
    for (int first = 0; first < size; first += chunk_tokens) {
      Vector above = hn::Zero(floats);
      for (int at = first; at < std::min(first + chunk_tokens, size); at += lanes) {
        const Vector logit = load(logits + at);
        above += hn::IfThenElseZero(hn::Gt(logit, splat(pivot)), measure(logit));
        result.ties += hn::CountTrue(floats, hn::Eq(logit, splat(pivot)));
      }
      result.above += sum_of(above);
    }
    return result;
  }

  /// Copies the logits strictly between two bounds, and pads them. `to` may be `from`.
  static int copy_between(float low, float high, const float* from, int size, float* to) {
    int kept = 0;
    for (int at = 0; at < size; at += lanes) {
      const Vector logit = load(from + at);
      const Mask chosen = hn::And(hn::Gt(logit, splat(low)), hn::Lt(logit, splat(high)));
      append(floats, logit, chosen, to + kept);
      kept += hn::CountTrue(floats, chosen);
    }
    store(splat(-infinity), to + kept);
    return kept;
  }

  static float pick_pivot(const float* logits, int size, int rank) {
    std::array<float, pivot_samples> samples;
    for (std::int64_t index = 0; index < pivot_samples; ++index) {
      samples[index] = logits[(2 * index + 1) * size / (2 * pivot_samples)];
    }
    std::ranges::nth_element(samples, samples.begin() + rank, std::greater());
    return samples[rank];
  }

  /// The index of the weight that `left` falls in, having taken off those before it. If rounding
  /// carries it past them all, the last that is not zero.
  static int walk(const float* weights, int count, double& left) {
    int last = 0;
    for (int index = 0; index < count; ++index) {
      if (weights[index] == 0) continue;
      if (left < weights[index]) return index;
      left -= weights[index];
      last = index;
    }
    left = infinity;
    return last;
  }

  /// Quickselect: each round measures the tokens above a pivot, and goes on with one side of it.
  template <class Measure>
  Cut find_cut(double target, const Measure& measure) {
    target = std::max(target, std::numeric_limits<double>::min());
    Cut enough{-infinity};  // What is kept if rounding leaves the target out of reach.
    const float* logits = logits_;
    for (int size = size_; size > 0; logits = spare_) {
      const float pivot = pick_pivot(logits, size, Measure::pivot_rank(target, size));
      const Split sides = split(logits, size, pivot, measure);
      const double each = hn::GetLane(measure(splat(pivot)));
      if (sides.above >= target) {
        enough = {std::nextafter(pivot, infinity)};
        size = copy_between(pivot, infinity, logits, size, spare_);
      } else if (sides.above + sides.ties * each >= target) {
        return {pivot, static_cast<int>(std::ceil((target - sides.above) / each))};
      } else {
        target -= sides.above + sides.ties * each;
        size = copy_between(-infinity, pivot, logits, size, spare_);
      }
    }
    return enough;
  }

  void drop_late_ties(Cut cut) {
    int kept = 0;
    for (int index = 0; index < size_; ++index) {
      if (logits_[index] == cut.logit && cut.ties-- <= 0) continue;
      logits_[kept] = logits_[index];
      tokens_[kept++] = tokens_[index];
    }
    resize(kept);
  }

  int chunk_size(int first) const { return std::min(chunk_tokens, size_ - first); }

  float* logits_;
  float* spare_;
  TokenId* tokens_;
  int size_ = 0;
};

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
