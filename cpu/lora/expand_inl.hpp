// The second half of an update: B times A x, added where a product's kernel finishes its outputs.
#if defined(TROUPE_CPU_EXPAND_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_CPU_EXPAND_INL
#undef TROUPE_CPU_EXPAND_INL
#else
#define TROUPE_CPU_EXPAND_INL
#endif

#include "cpu/lora/packed_update.hpp"
#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {

/// `vector` counts those of the matrix's UpdateShape. Even and odd ranks are two chains, so that
/// neither waits for the other.
HWY_INLINE Vector with_update(Vector product, const RowUpdate& row, int vector) {
  static_assert(rank_unit == 4);
  if (row.factors == nullptr) return product;
  const VectorFactor& factor = row.factors[vector];
  const float* b = factor.b;
  const float* const end = row.reduced + factor.ranks.end;
  Vector even = hn::Zero(floats);
  Vector odd = hn::Zero(floats);
  for (const float* x = row.reduced + factor.ranks.first; x != end; x += rank_unit) {
    even = hn::MulAdd(splat(x[0]), load(b), even);
    odd = hn::MulAdd(splat(x[1]), load(b + lanes), odd);
    even = hn::MulAdd(splat(x[2]), load(b + 2 * lanes), even);
    odd = hn::MulAdd(splat(x[3]), load(b + 3 * lanes), odd);
    b += rank_unit * lanes;
  }
  return product + (even + odd);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
