// The most that this machine's memory and arithmetic can do, to judge a benchmark by.
#pragma once

namespace troupe {

/// Bytes per second, reading a buffer far larger than the caches. The two differ on a virtual
/// machine whose cores move about the host.
struct Bandwidth {
  double sustained = 0;  ///< Over two seconds, in the fastest of a dozen patterns.
  double burst = 0;      ///< In the fastest single pass.
};

struct Ceilings {
  Bandwidth bandwidth;
  double flops_per_second = 0;  ///< Of float32 multiply-adds at the widest vectors: the best burst.
  /// Of the instruction that multiplies weights, taken to issue as often as float32's does.
  double product_flops_per_second = 0;
};

/// Takes a few seconds. 0 threads takes the cores that the process may use.
Ceilings measure_ceilings(int threads, double weight_bits);

}  // namespace troupe
