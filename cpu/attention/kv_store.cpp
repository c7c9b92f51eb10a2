#include "cpu/attention/kv_store.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>

#include "core/support/check.hpp"
#include "cpu/runtime/arithmetic.hpp"
#include "model/device/cache_fp8.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/kv_store.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

constexpr float max_half = 65504;
// f16 loses precision below 2^-14. A head whose greatest element is under this would feel that.
constexpr float least_full_head = 0x1p-12F;
// A head that is scaled has its greatest element between this power of two and the next.
constexpr int scaled_exponent = 14;
constexpr int min_exponent = -126;

constexpr std::array<float, max_head_size> zeros{};

/// The size of the greatest element.
HWY_INLINE float magnitude(const float* head, int head_size, FiniteCheck& check) {
  Vector greatest = hn::Zero(floats);
  for (int at = 0; at < head_size; at += lanes) {
    const Vector element = load(head + at);
    check.add(element);
    greatest = hn::Max(greatest, hn::Abs(element));
  }
  return max_of(greatest);
}

std::int8_t exponent_for(float size, DType dtype) {
  if (dtype == DType::f32 || size == 0 || (size >= least_full_head && size <= max_half)) return 0;
  return static_cast<std::int8_t>(std::max(std::ilogb(size) - scaled_exponent, min_exponent));
}

/// Whether scaling down for a huge element would leave ordinary ones beside it under 6 bits. One
/// such element may be chance. It takes a head that spans ten powers of ten.
bool loses_elements(const float* head, int head_size, int exponent) {
  if (exponent <= 0) return false;
  const float least_kept = 0x1p-18F * two_to_the(exponent);
  return std::count_if(head, head + head_size, [&](float element) {
           return std::abs(element) >= 0x1p-8F && std::abs(element) < least_kept;
         }) > 1;
}

using Fp8 = std::int8_t;
using HWY_NAMESPACE::store;

/// Rounds to the nearest, and a tie to the even code. That must be no more than the greatest.
HWY_INLINE void store(Vector value, Fp8* to) {
  const Vector size = hn::Abs(value);
  const Integers bits = hn::BitCast(ints, size);
  const Integers is_odd = hn::ShiftRight<fp8::float_shift>(bits) & hn::Set(ints, 1);
  const Integers rounded = bits + is_odd + hn::Set(ints, (1 << (fp8::float_shift - 1)) - 1);
  const Integers normal = hn::ShiftRight<fp8::float_shift>(rounded) - hn::Set(ints, fp8::rebias);
  const Integers small = hn::NearestInt(size * splat(1 / fp8::least_step));
  const auto is_small = hn::RebindMask(ints, hn::Lt(size, splat(fp8::least_normal)));
  const Integers sign = hn::ShiftRight<31>(hn::BitCast(ints, value)) & hn::Set(ints, -0x80);
  const hn::Rebind<Fp8, Floats> bytes;
  hn::StoreU(hn::DemoteTo(bytes, hn::IfThenElse(is_small, small, normal) | sign), bytes, to);
}

/// The key or the value of one position. A latent is both.
struct Head {
  const float* elements;
  float factor = 1;  ///< Multiplies them on their way to the cache.
};

template <class Element>
void store_as(Head key, Head value, const StripPlace& place) {
  const int head_size = place.head_size;
  auto* strip = reinterpret_cast<Element*>(place.strip);
  Element* values = strip + ((place.is_latent ? 0 : strip_positions) + place.position) * head_size;
  for (int at = 0; at < head_size; at += lanes) {
    store(load(value.elements + at) * splat(value.factor), values + at);
  }
  if (place.is_latent) return;
  for (int at = 0; at < head_size; at += lanes) {
    Element keys[lanes];
    store(load(key.elements + at) * splat(key.factor), keys);
#pragma GCC unroll 16
    for (int lane = 0; lane < lanes; ++lane) {
      strip[(at + lane) * strip_positions + place.position] = keys[lane];
    }
  }
}

/// The sizes of the greatest elements of a key and a value, and whether the cache can hold them.
struct Sizes {
  float key;
  float value;
  KvExponents exponents;
  bool fits;
};

HWY_INLINE Sizes measure(const float* key, const float* value, int head_size, DType dtype) {
  FiniteCheck check;
  Sizes sizes{magnitude(key, head_size, check), magnitude(value, head_size, check), {}, false};
  if (!check.passed()) return sizes;
  sizes.exponents = {exponent_for(sizes.key, dtype), exponent_for(sizes.value, dtype)};
  sizes.fits = !loses_elements(key, head_size, sizes.exponents.key) &&
               !loses_elements(value, head_size, sizes.exponents.value);
  return sizes;
}

float fp8_scale_for(float size) {
  const float scale = std::max(size / fp8::greatest, fp8::least_scale);
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(scale) & fp8::scale_mask);
}

std::uint16_t high_half(float scale) {
  return std::bit_cast<std::uint32_t>(scale) >> 16;
}

}  // namespace

KvExponents store_wide(const float* key, const float* value, DType dtype, const StripPlace& place) {
  const Sizes sizes = measure(key, value, place.head_size, dtype);
  const auto write = dtype == DType::f16 ? store_as<Half> : store_as<float>;
  if (!sizes.fits) {
    write({zeros.data()}, {zeros.data()}, place);
    return {.key = KvExponents::overflow};
  }
  write({key, two_to_the(-sizes.exponents.key)}, {value, two_to_the(-sizes.exponents.value)},
        place);
  return sizes.exponents;
}

/// A head that spans too much for f16 overflows here too.
void store_fp8(const float* key, const float* value, const StripPlace& place, StripScales& scales) {
  const Sizes sizes = measure(key, value, place.head_size, DType::f16);
  float key_scale = fp8_scale_for(sizes.key);
  float value_scale = fp8_scale_for(sizes.value);
  if (sizes.fits && std::max(key_scale, value_scale) <= fp8::greatest_scale) {
    store_as<Fp8>({key, 1 / key_scale}, {value, 1 / value_scale}, place);
  } else {
    store_as<Fp8>({zeros.data()}, {zeros.data()}, place);
    key_scale = not_a_number;
    value_scale = 0;
  }
  scales.keys[place.position] = high_half(key_scale);
  scales.values[place.position] = high_half(value_scale);
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
namespace {

HWY_EXPORT(store_wide);
HWY_EXPORT(store_fp8);

void norm_heads(float* heads, int count, int head_size, const PaddedNorm* norm) {
  if (norm == nullptr) return;
  for (float* head = heads; head < heads + count * head_size; head += head_size) {
    add_norm_row(head, nullptr, *norm, head);
  }
}

/// One KV head of one row.
struct HeadPlace {
  const UploadedBatch& batch;
  StoredHeads& stored;
  int row;
  int kv_head;

  /// For a latent, `key` is `value`.
  void store(const float* key, const float* value, int head_size) const {
    const BlockId* table = batch.table_of(row);
    const int position = batch.positions()[row];
    const StripPlace place{stored.strip(table, position, kv_head), position % strip_positions,
                           head_size, key == value};
    if (stored.dtype() == DType::fp8) {
      HWY_DYNAMIC_DISPATCH(store_fp8)(key, value, place, stored.scales_of(place.strip));
    } else {
      stored.set_exponents(table, position, kv_head,
                           HWY_DYNAMIC_DISPATCH(store_wide)(key, value, stored.dtype(), place));
    }
  }
};

/// One KV head of one row, and the queries that read it.
void store_group(const NewHeads& heads, const AttentionShape& shape, const HeadPlace& place) {
  const int size = shape.head_size;
  const int group = shape.num_heads / shape.num_kv_heads;
  float* queries = heads.qkv[place.row] + place.kv_head * group * size;
  norm_heads(queries, group, size, heads.query_norm);
  if (heads.rotations != nullptr) heads.rotations->turn_queries(place.row, queries, group, size);
  if (shape.kind == KvKind::shared) return;
  float* key = heads.qkv[place.row] + (shape.num_heads + place.kv_head) * size;
  float* value = key + shape.num_kv_heads * size;
  norm_heads(key, 1, size, heads.key_norm);
  norm_heads(value, 1, size, heads.value_norm);
  if (heads.rotations != nullptr) heads.rotations->turn_keys(place.row, key, 1, size);
  place.store(key, value, size);
}

}  // namespace

void store_heads(const NewHeads& heads, const UploadedBatch& batch, const KvCache& cache, int layer,
                 ThreadPool& pool) {
  const AttentionShape& shape = cache.shape_of(layer);
  StoredHeads& stored = cache.heads_of(layer);
  TROUPE_CHECK(shape.kind != KvKind::latent);
  TROUPE_CHECK(heads.rotations == nullptr || heads.rotations->width() <= shape.head_size);
  for (const PaddedNorm* norm : {heads.query_norm, heads.key_norm, heads.value_norm}) {
    TROUPE_CHECK(norm == nullptr || norm->width == shape.head_size);
  }
  // A task has one KV head, since neighbouring positions share the cache lines of their keys.
  const int runs = divide_up(heads.qkv.count, strip_positions);
  pool.run(runs * shape.num_kv_heads, [&](int task, int) {
    const Range run = Range{0, heads.qkv.count}.part(task / shape.num_kv_heads, runs);
    for (int row = run.first; row < run.end; ++row) {
      store_group(heads, shape, {batch, stored, row, task % shape.num_kv_heads});
    }
  });
}

void store_latents(const NewLatents& heads, const UploadedBatch& batch, const KvCache& cache,
                   int layer, ThreadPool& pool) {
  const AttentionShape& shape = cache.shape_of(layer);
  StoredHeads& stored = cache.heads_of(layer);
  TROUPE_CHECK(shape.kind == KvKind::latent);
  TROUPE_CHECK(heads.rotations.width() + heads.norm.width <= shape.head_size);
  pool.for_each_row(heads.latents.count, [&](int row) {
    float* latent = heads.latents[row];
    heads.rotations.turn_queries(row, heads.queries[row], shape.num_heads, shape.head_size);
    heads.rotations.turn_keys(row, latent, 1, shape.head_size);
    normalize_row(latent + heads.rotations.width(), heads.norm);
    HeadPlace{batch, stored, row, 0}.store(latent, latent, shape.head_size);
  });
}

}  // namespace troupe::cpu
#endif
