// The tokens still in the running for a draw, narrowed by a whole block without sorting them.
//
// Every thread of the block makes the same calls with the same arguments, and gets the same result.
#pragma once

#include <climits>

#include "gpu/kernels/kernel_tools.cuh"
#include "gpu/kernels/sample_kernel.hpp"

namespace troupe::cuda {

inline constexpr int sample_threads = 1024;

/// An integer that sorts as the logit does. Adding zero makes the two zeros one.
__device__ __forceinline__ unsigned key_of(float logit) {
  const unsigned bits = __float_as_uint(logit + 0.0F);
  return (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
}

__device__ __forceinline__ float logit_of(unsigned key) {
  return __uint_as_float((key >> 31) != 0 ? key & 0x7fffffffU : ~key);
}

/// Measures each token as 1.
struct Count {
  __device__ Measure operator()(float /*logit*/) const { return 1; }
};

/// Measures each token by its probability, relative to the likeliest's.
struct Mass {
  __device__ Mass(float greatest, float temperature)
      : max_logit(greatest), scale(fminf(fmaxf(log2_e / temperature, FLT_MIN), FLT_MAX)) {}

  __device__ Measure operator()(float logit) const {
    return static_cast<Measure>(exp2f((logit - max_logit) * scale) * unit_mass);
  }

  float max_logit;
  float scale;  ///< Positive and finite, so that its products with 0 and infinity are numbers.
};

/// Lays the weights of tokens 0 to `size` - 1 end to end, and finds the token that covers the point
/// `point_in(total)`, which is below the total. Each round keeps one warp's piece of the range.
template <class Weight, class Point>
__device__ __forceinline__ int find_covering(int size, Weight weight, Point point_in) {
  constexpr int warps = sample_threads / warp_lanes;
  __shared__ Measure of_piece[warps];
  const int lane = thread_index() % warp_lanes;
  const int warp = thread_index() / warp_lanes;
  int first = 0;
  Measure point = 0;
  for (int count = size; count > 1;) {
    const int piece = (count + warps - 1) / warps;
    const int end = first + min(count, (warp + 1) * piece);
    Measure sum = 0;
#pragma unroll 4
    for (int token = first + warp * piece + lane; token < end; token += warp_lanes) {
      sum += weight(token);
    }
    sum = reduce_lanes(sum, Sum());
    if (lane == 0) of_piece[warp] = sum;
    __syncthreads();
    if (count == size) point = point_in(reduce_lanes(of_piece[lane], Sum()));
    int chosen = 0;
    while ((chosen + 1) * piece < count && point >= of_piece[chosen]) point -= of_piece[chosen++];
    __syncthreads();
    first += chosen * piece;
    count = min(piece, count - chosen * piece);
  }
  return first;
}

/// A measure that many threads add to. Shared memory has an atomic addition for 32 bits, but only a
/// loop of compare-and-swap for 64.
struct SharedMeasure {
  __device__ void add(Measure measure) {
    const auto low_term = static_cast<unsigned>(measure);
    const unsigned carry = atomicAdd(&low, low_term) + low_term < low_term ? 1 : 0;
    const unsigned high_term = static_cast<unsigned>(measure >> 32) + carry;
    if (high_term != 0) atomicAdd(&high, high_term);
  }

  /// A barrier must lie between this and any `add`.
  __device__ Measure value() const { return Measure{high} << 32 | low; }

  unsigned low;
  unsigned high;
};

/// The measures of tokens, by one byte of their keys.
struct Histogram {
  static constexpr int bins = 256;
  static constexpr int copies = 16;  // Most logits share a few bins, so lanes spread over copies.
  SharedMeasure parts[bins][copies];
  Measure totals[bins];
};

/// One for all selections, since a block has room for only one.
__device__ __forceinline__ Histogram& shared_histogram() {
  __shared__ Histogram histogram;
  return histogram;
}

class Shortlist {
 public:
  /// Each logit is finite, or minus infinity, which bans its token.
  __device__ Shortlist(const float* logits, int size) : logits_(logits), size_(size) {}

  __device__ float logit(int token) const { return logits_[token]; }

  /// Writes each logit, or minus infinity if its token is not kept. `to` may be the logits.
  __device__ __forceinline__ void copy_kept(float* to) const {
    for (int token = thread_index(); token < size_; token += sample_threads) {
      const float value = logit(token);
      to[token] = keeps(token, value) ? value : -INFINITY;
    }
  }

  /// The lowest id with the greatest logit, whether it is banned or not.
  __device__ TokenLogit likeliest() const {
    Measure best = 0;
#pragma unroll 8
    for (int token = thread_index(); token < size_; token += sample_threads) {
      best = Greatest()(best, Measure{key_of(logit(token))} << 32 | ~static_cast<unsigned>(token));
    }
    best = reduce_block<sample_threads>(best, Greatest());
    return {static_cast<TokenId>(~static_cast<unsigned>(best)),
            logit_of(static_cast<unsigned>(best >> 32))};
  }

  /// Shares the kept tokens among the threads, and calls `visit(token, logit)` for each.
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
#pragma unroll 4
    for (int token = thread_index(); token < size_; token += sample_threads) {
      const float value = logit(token);
      if (keeps(token, value)) visit(token, value);
    }
  }

  /// Comes before any other narrowing.
  __device__ void keep_from(float least) { least_ = fmaxf(least, -FLT_MAX); }

  /// Keeps the fewest likeliest tokens whose measures reach `target_of(total)`, and at least one.
  /// A radix selection finds the last one's key, a byte at a time from the top.
  template <class Weigh, class Target>
  __device__ __forceinline__ void keep_likeliest(Weigh weigh, Target target_of) {
    const Measure* totals = shared_histogram().totals;
    unsigned key = 0;
    Measure left = 0;
    Measure tied = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
      count_bytes(weigh, key, shift);
      if (shift == 24) {
        Measure total = 0;
        for (int bin = 0; bin < Histogram::bins; ++bin) total += totals[bin];
        left = Greatest()(target_of(total), Measure{1});
        if (left > total) return;
      }
      int bin = Histogram::bins - 1;
      while (bin > 0 && totals[bin] < left) left -= totals[bin--];
      tied = totals[bin];
      key |= static_cast<unsigned>(bin) << shift;
    }
    const float least = logit_of(key);
    const Measure each = weigh(least);
    const Measure ties_before_last = (left - 1) / each;
    if ((ties_before_last + 1) * each < tied) {
      last_tie_ = find_covering(
          size_, [&](int token) { return logit(token) == least ? 1U : 0U; },
          [=](Measure) { return ties_before_last; });
    } else if (least != least_) {
      last_tie_ = INT_MAX;
    }
    least_ = least;
  }

  /// The token in whose share of the mass `uniform` falls.
  __device__ __forceinline__ TokenId draw(const Mass& mass, float uniform) const {
    const auto weight = [&](int token) {
      const float value = logit(token);
      return keeps(token, value) ? mass(value) : 0;
    };
    return find_covering(size_, weight, [=](Measure total) {
      const auto point = static_cast<Measure>(static_cast<double>(total) * uniform);
      return point < total ? point : total - 1;
    });
  }

 private:
  __device__ bool keeps(int token, float value) const {
    return value > least_ || (value == least_ && token <= last_tie_);
  }

  /// Fills the histogram with the byte at `shift` of the keys whose higher bytes are `prefix`'s.
  template <class Weigh>
  __device__ __forceinline__ void count_bytes(Weigh weigh, unsigned prefix, int shift) const {
    Histogram& histogram = shared_histogram();
    const int copy = thread_index() % Histogram::copies;
    for (int bin = thread_index() / Histogram::copies; bin < Histogram::bins;
         bin += sample_threads / Histogram::copies) {
      histogram.parts[bin][copy] = {};
    }
    __syncthreads();
    for_each([&](int /*token*/, float value) {
      const unsigned byte = (key_of(value) ^ prefix) >> shift;
      if (byte >= Histogram::bins) return;
      if (const Measure measure = weigh(value)) histogram.parts[byte][copy].add(measure);
    });
    __syncthreads();
    if (thread_index() < Histogram::bins) {
      Measure total = 0;
      for (int i = 0; i < Histogram::copies; ++i) {
        total += histogram.parts[thread_index()][(copy + i) % Histogram::copies].value();
      }
      histogram.totals[thread_index()] = total;
    }
    __syncthreads();
  }

  const float* logits_;
  int size_;
  // The tokens above `least_` are kept, and those at it as far as the id `last_tie_`.
  float least_ = -FLT_MAX;
  int last_tie_ = INT_MAX;
};

}  // namespace troupe::cuda
