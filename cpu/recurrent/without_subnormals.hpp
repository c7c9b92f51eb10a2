// Makes a thread take numbers below 2^-126 as zero for a while.
//
// State that decays passes through them, and many x86 cores then take a hundred times as long.
// Arm's do not.
#pragma once

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

namespace troupe::cpu {

#if defined(__x86_64__)

class WithoutSubnormals {
 public:
  WithoutSubnormals() : saved_(_mm_getcsr()) {
    _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
  }
  WithoutSubnormals(const WithoutSubnormals&) = delete;
  WithoutSubnormals& operator=(const WithoutSubnormals&) = delete;
  ~WithoutSubnormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_;
};

#else

class WithoutSubnormals {};

#endif

}  // namespace troupe::cpu
