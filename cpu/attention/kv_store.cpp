#include "cpu/attention/kv_store.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>

#include "core/support/check.hpp"
#include "cpu/runtime/arithmetic.hpp"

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

/// A latent has no `key`.
template <class Element>
void store_as(const float* key, const float* value, int head_size, KvExponents exponents,
              Element* strip, int position) {
  const Vector value_scale = splat(two_to_the(-exponents.value));
  Element* values = strip + ((key == nullptr ? 0 : strip_positions) + position) * head_size;
  for (int at = 0; at < head_size; at += lanes) store(load(value + at) * value_scale, values + at);
  if (key == nullptr) return;
  const Vector key_scale = splat(two_to_the(-exponents.key));
  for (int at = 0; at < head_size; at += lanes) {
    Element keys[lanes];
    store(load(key + at) * key_scale, keys);
#pragma GCC unroll 16
    for (int lane = 0; lane < lanes; ++lane) {
      strip[(at + lane) * strip_positions + position] = keys[lane];
    }
  }
}

}  // namespace

/// For a latent, `key` is `value`.
KvExponents store_position(const float* key, const float* value, int head_size, DType dtype,
                           std::byte* strip, int position) {
  const bool is_latent = key == value;
  FiniteCheck check;
  const float key_size = magnitude(key, head_size, check);
  const float value_size = magnitude(value, head_size, check);
  KvExponents exponents;
  if (check.passed()) exponents = {exponent_for(key_size, dtype), exponent_for(value_size, dtype)};
  const bool fits = check.passed() && !loses_elements(key, head_size, exponents.key) &&
                    !loses_elements(value, head_size, exponents.value);
  if (!fits) key = value = zeros.data();
  if (is_latent) key = nullptr;
  if (dtype == DType::f16) {
    store_as(key, value, head_size, exponents, reinterpret_cast<Half*>(strip), position);
  } else {
    store_as(key, value, head_size, exponents, reinterpret_cast<float*>(strip), position);
  }
  return fits ? exponents : KvExponents{.key = KvExponents::overflow};
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
namespace {

HWY_EXPORT(store_position);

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

  void store(const float* key, const float* value, int head_size) const {
    const BlockId* table = batch.table_of(row);
    const int position = batch.positions()[row];
    const KvExponents exponents = HWY_DYNAMIC_DISPATCH(store_position)(
        key, value, head_size, stored.dtype(), stored.strip(table, position, kv_head),
        position % strip_positions);
    stored.set_exponents(table, position, kv_head, exponents);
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
