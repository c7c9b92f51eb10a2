#include "cpu/attention/kv_store.hpp"

#include <cstddef>
#include <type_traits>

#include "core/support/check.hpp"
#include "cpu/attention/rope.hpp"
#include "cpu/norm/norm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/kv_store.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

template <class Element>
void store_as(const float* key, const float* value, int head_size, Element* strip, int position) {
  constexpr float limit = std::is_same_v<Element, Half> ? 65504 : max_float;
  Element* values = strip + (strip_positions + position) * head_size;
  for (int at = 0; at < head_size; at += lanes) {
    store(make_finite(load(value + at), limit), values + at);
    Element keys[lanes];
    store(make_finite(load(key + at), limit), keys);
#pragma GCC unroll 16
    for (int lane = 0; lane < lanes; ++lane) {
      strip[(at + lane) * strip_positions + position] = keys[lane];
    }
  }
}

}  // namespace

void store_position(const float* key, const float* value, int head_size, DType dtype,
                    std::byte* strip, int position) {
  if (dtype == DType::f16) {
    store_as(key, value, head_size, reinterpret_cast<Half*>(strip), position);
  } else {
    store_as(key, value, head_size, reinterpret_cast<float*>(strip), position);
  }
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {
namespace {

HWY_EXPORT(store_position);

void norm_heads(float* heads, int count, int head_size, const NormSpec* norm) {
  if (norm == nullptr) return;
  for (float* head = heads; head < heads + count * head_size; head += head_size) {
    add_norm_row(head, nullptr, *norm, head, head_size);
  }
}

/// One KV head of one row, and the queries that read it.
void store_group(const NewHeads& heads, const KvCache& cache, int layer, int row, int kv_head) {
  const AttentionShape& shape = cache.shape();
  const int size = shape.head_size;
  const int group = shape.num_heads / shape.num_kv_heads;
  float* queries = heads.qkv[row] + kv_head * group * size;
  float* key = heads.qkv[row] + (shape.num_heads + kv_head) * size;
  const float* value = key + shape.num_kv_heads * size;
  norm_heads(queries, group, size, heads.query_norm);
  norm_heads(key, 1, size, heads.key_norm);
  if (const int frequencies = heads.rotations.width / 2; frequencies > 0) {
    rotate_heads(queries, group, size, heads.rotations[row], frequencies);
    rotate_heads(key, 1, size, heads.rotations[row], frequencies);
  }
  const int position = heads.positions[row];
  std::byte* strip = cache.strip(heads.tables[row], position, layer, kv_head);
  const int in_strip = position % strip_positions;
  HWY_DYNAMIC_DISPATCH(store_position)(key, value, size, cache.dtype(), strip, in_strip);
}

}  // namespace

void store_heads(const NewHeads& heads, const KvCache& cache, int layer, ThreadPool& pool) {
  for (const NormSpec* norm : {heads.query_norm, heads.key_norm}) {
    TROUPE_CHECK(norm == nullptr || std::ssize(norm->weight) == cache.shape().head_size);
  }
  // A task has one KV head, since neighbouring positions share the cache lines of their keys.
  const int runs = divide_up(heads.qkv.count, strip_positions);
  const int kv_heads = cache.shape().num_kv_heads;
  pool.run(runs * kv_heads, [&](int task, int) {
    const Range run = Range{0, heads.qkv.count}.part(task / kv_heads, runs);
    for (int row = run.first; row < run.end; ++row) {
      store_group(heads, cache, layer, row, task % kv_heads);
    }
  });
}

}  // namespace troupe::cpu
#endif
