#include "cpu/cpu_device.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "cpu/attention/attention.hpp"
#include "cpu/attention/kv_cache.hpp"
#include "cpu/attention/kv_store.hpp"
#include "cpu/matmul/linear.hpp"
#include "cpu/norm/norm.hpp"
#include "cpu/runtime/host_limits.hpp"
#include "cpu/runtime/memory_budget.hpp"
#include "cpu/runtime/rank_group.hpp"
#include "cpu/runtime/simd.hpp"
#include "cpu/sampling/sampler.hpp"
#include "model/device/handle_table.hpp"
#include "model/device/rotation.hpp"

namespace troupe::cpu {
namespace {

constexpr int max_threads = 1024;
constexpr std::int64_t max_default_kv_bytes = std::int64_t{4} << 30;

struct LoadedRope {
  RopeSpec spec;
  Rows rotations;  ///< [rows, 2 * frequencies]
  int rows_computed = 0;
};

Encoding encoding_for(const CpuOptions& options) {
  const DotProducts narrow = options.narrow_products ? dot_products() : DotProducts{};
  if (options.int8) return narrow.bytes ? Encoding::rotated : Encoding::int8;
  return narrow.bf16 ? Encoding::pairs : Encoding::plain;
}

std::string_view note_on(Encoding encoding) {
  if (encoding == Encoding::rotated) return ", int8 with VNNI";
  if (encoding == Encoding::pairs) return ", BF16 extension";
  return encoding == Encoding::int8 ? ", int8" : "";
}

class CpuDevice final : public Device {
 public:
  /// It takes its share of the threads and the memory, as one of `num_devices` in the process.
  CpuDevice(int threads, int num_devices, const CpuOptions& options,
            std::shared_ptr<RankGroup> group, int rank)
      : pool_(std::max(1, threads / num_devices)),
        num_devices_(num_devices),
        kv_dtype_(options.kv_dtype),
        encoding_(encoding_for(options)),
        linear_(pool_),
        sampler_(pool_),
        group_(std::move(group)),
        rank_(rank) {}

  std::string description() const override {
    return fmt::format("cpu ({}, {} thread{}{})", instruction_set(), pool_.size(),
                       pool_.size() == 1 ? "" : "s", note_on(encoding_));
  }

  Matrix load_matrix(const MatrixSpec& spec) override {
    const PackedMatrix matrix = pack_matrix(spec, encoding_, budget_, arena_, pool_);
    embedding_scales_.add(spec.embedding_scale);
    return matrices_.add(matrix);
  }

  Norm load_norm(const NormSpec& spec) override { return norms_.add(pad_norm(spec)); }

  Rope load_rope(const RopeSpec& spec) override {
    const int width = 2 * static_cast<int>(spec.inverse_frequencies.size());
    return ropes_.add({spec, allocate_rows(limits_.max_rows, width)});
  }

  Buffer allocate(int max_rows, int width) override {
    sampler_.reserve(width);
    if (encoding_ != Encoding::plain) linear_.reserve(max_rows, width);
    return buffers_.add(allocate_rows(max_rows, width));
  }

  std::int64_t kv_block_bytes(const AttentionShape& shape) const override {
    return KvCache::block_bytes(shape, kv_dtype_);
  }

  std::int64_t default_kv_bytes() const override {
    const std::optional<std::int64_t> available = available_memory_bytes();
    return std::min(available.value_or(INT64_MAX) / 2, max_default_kv_bytes) / num_devices_;
  }

  void reserve(const AttentionShape& shape, const StepLimits& limits) override {
    TROUPE_CHECK(!cache_);
    cache_.emplace(shape, kv_dtype_, limits.num_blocks);
    if (rank_ == 0) budget_.weigh_cache(kv_block_bytes(shape) * limits.num_blocks * num_devices_);
    attention_.emplace(*cache_, limits, pool_);
    limits_ = limits;
    tokens_.reserve(limits.max_rows);
    positions_.reserve(limits.max_rows);
    row_tables_.reserve(limits.max_rows);
    block_tables_.reserve(std::int64_t{limits.max_segments} *
                          divide_up(limits.max_positions, shape.block_size));
    for (LoadedRope& rope : ropes_) {
      rope.rotations = allocate_rows(limits.max_rows, rope.rotations.width);
    }
  }

  void upload(const Batch& batch) override {
    TROUPE_CHECK(cache_ && std::ssize(batch.tokens) <= limits_.max_rows);
    TROUPE_CHECK(batch.positions.size() == batch.tokens.size());
    tokens_.assign(batch.tokens.begin(), batch.tokens.end());
    positions_.assign(batch.positions.begin(), batch.positions.end());
    block_tables_.assign(batch.block_tables.begin(), batch.block_tables.end());
    for (const BlockId block : block_tables_) TROUPE_CHECK(cache_->has(block));
    row_tables_.clear();
    for (const Segment& segment : batch.segments) add_segment(segment);
    TROUPE_CHECK(row_tables_.size() == tokens_.size());
    attention_->plan(batch.segments, block_tables_.data());
    for (LoadedRope& rope : ropes_) rope.rows_computed = 0;
  }

  void embed(Matrix tokens, std::optional<Matrix> positions, Buffer out, int rows) override {
    const Rows sums = view(out, rows);
    for (int row = 0; row < rows; ++row) std::fill_n(sums[row], sums.width, 0.0F);
    add_embeddings(matrices_[tokens], tokens_, sums);
    if (const float scale = embedding_scales_[tokens]; scale != 1) {
      pool_.for_each_row(rows, [&](int row) {
        for (float& value : std::span(sums[row], sums.width)) value *= scale;
      });
    }
    if (positions) add_embeddings(matrices_[*positions], positions_, sums);
  }

  void add_norm(Buffer residual, std::optional<Buffer> delta, Norm norm, Buffer out,
                int rows) override {
    const Rows stream = view(residual, rows);
    const Rows added = delta ? view(*delta, rows, stream.width) : Rows{};
    const Rows normed = view(out, rows, stream.width);
    const NormSpec& spec = norms_[norm];
    TROUPE_CHECK(std::ssize(spec.weight) == round_up(stream.width, line_floats));
    pool_.for_each_row(rows, [&](int row) {
      add_norm_row(stream[row], delta ? added[row] : nullptr, spec, normed[row], stream.width);
    });
  }

  void linear(Buffer in, Matrix matrix, Buffer out, int rows) override {
    const PackedMatrix& weights = matrices_[matrix];
    TROUPE_CHECK(in != out);
    linear_.run(view(in, rows, weights.inputs), weights, view(out, rows, weights.outputs));
  }

  void rope_and_store(Buffer qkv, std::optional<HeadNorms> norms, std::optional<Rope> rope,
                      int layer, int rows) override {
    const NewHeads heads{.qkv = view_qkv(qkv, layer, rows),
                         .query_norm = norms ? &norms_[norms->query] : nullptr,
                         .key_norm = norms ? &norms_[norms->key] : nullptr,
                         .rotations = rope ? rotations_of(ropes_[*rope], rows) : Rows{},
                         .positions = positions_,
                         .tables = row_tables_};
    store_heads(heads, *cache_, layer, pool_);
  }

  void attend(Buffer qkv, int layer, const AttentionOptions& options, Buffer out,
              int rows) override {
    const Rows heads = view_qkv(qkv, layer, rows);
    const AttentionShape& shape = cache_->shape();
    attention_->run(heads, layer, options, view(out, rows, shape.num_heads * shape.head_size));
  }

  void all_reduce(Buffer buffer, int rows) override {
    group_->all_reduce(rank_, view(buffer, rows));
  }

  void copy_blocks(std::span<const BlockCopy> copies) override {
    for (const BlockCopy& copy : copies) {
      TROUPE_CHECK(cache_ && cache_->has(copy.from) && cache_->has(copy.to));
      cache_->copy(copy);
    }
  }

  void discard_blocks(std::span<const BlockId> blocks) override {
    TROUPE_CHECK(cache_);
    cache_->discard(blocks);
  }

  void gather(Buffer in, std::span<const std::int32_t> rows, Buffer out) override {
    const Rows from = buffers_[in];
    const Rows to = view(out, static_cast<int>(rows.size()), from.width);
    for (int row = 0; row < to.count; ++row) {
      TROUPE_CHECK(rows[row] >= 0 && rows[row] < from.count);
      std::memmove(to[row], from[rows[row]], from.width * sizeof(float));
    }
  }

  void sample(Buffer logits, const SampleJob& job, std::span<DrawnToken> results) override {
    sampler_.run(buffers_[logits], job, results);
  }

  void synchronize() override {}

  std::vector<float> read(Buffer buffer, int rows) override {
    const Rows from = view(buffer, rows);
    std::vector<float> values;
    for (int row = 0; row < rows; ++row)
      values.insert(values.end(), from[row], from[row] + from.width);
    return values;
  }

  void abandon() noexcept override { group_->abandon(); }

  /// The first `rows` rows of a buffer.
  Rows view(Buffer buffer, int rows) {
    Rows whole = buffers_[buffer];
    TROUPE_CHECK(rows >= 0 && rows <= whole.count);
    whole.count = rows;
    return whole;
  }

 private:
  Rows view(Buffer buffer, int rows, int expected_width) {
    TROUPE_CHECK(buffers_[buffer].width == expected_width);
    return view(buffer, rows);
  }

  Rows view_qkv(Buffer qkv, int layer, int rows) {
    TROUPE_CHECK(cache_ && rows == std::ssize(row_tables_));
    const AttentionShape& shape = cache_->shape();
    TROUPE_CHECK(layer >= 0 && layer < shape.num_layers);
    return view(qkv, rows, (shape.num_heads + 2 * shape.num_kv_heads) * shape.head_size);
  }

  Rows allocate_rows(int count, int width) {
    TROUPE_CHECK(count >= 0 && width >= 0);
    const std::int64_t stride = Rows::stride_for(width);
    return {arena_.allocate<float>(count * stride), count, width, stride};
  }

  void add_segment(const Segment& segment) {
    const int blocks =
        divide_up(segment.first_position + segment.num_rows, cache_->shape().block_size);
    TROUPE_CHECK(segment.first_row == std::ssize(row_tables_) && segment.first_position >= 0);
    TROUPE_CHECK(segment.first_row + segment.num_rows <= std::ssize(positions_));
    TROUPE_CHECK(segment.table_offset >= 0);
    TROUPE_CHECK(segment.table_offset + blocks <= std::ssize(block_tables_));
    for (int row = 0; row < segment.num_rows; ++row) {
      TROUPE_CHECK(positions_[segment.first_row + row] == segment.first_position + row);
      row_tables_.push_back(block_tables_.data() + segment.table_offset);
    }
  }

  void add_embeddings(const PackedMatrix& table, std::span<const std::int32_t> ids,
                      const Rows& sums) {
    TROUPE_CHECK(!table.gated && table.inputs == sums.width && sums.count <= std::ssize(ids));
    for (const int id : ids.first(sums.count)) TROUPE_CHECK(id >= 0 && id < table.outputs);
    pool_.for_each_row(sums.count, [&](int row) { table.add_row(ids[row], sums[row]); });
  }

  /// Once a step for all the layers, which costs less than a table of every position would in
  /// memory and at start-up.
  Rows rotations_of(LoadedRope& rope, int rows) {
    TROUPE_CHECK(rope.rotations.width <= cache_->shape().head_size);
    if (rope.rows_computed < rows) {
      pool_.for_each_row(rows, [&](int row) {
        compute_rotation(rope.spec, positions_[row], rope.rotations[row]);
      });
      rope.rows_computed = rows;
    }
    return rope.rotations;
  }

  ThreadPool pool_;
  int num_devices_;
  DType kv_dtype_;
  Encoding encoding_;
  Linear linear_;
  Sampler sampler_;
  std::shared_ptr<RankGroup> group_;
  int rank_;
  MemoryBudget budget_;
  Arena arena_;
  HandleTable<Matrix, PackedMatrix> matrices_;
  HandleTable<Matrix, float> embedding_scales_;
  HandleTable<Norm, NormSpec> norms_;
  HandleTable<Rope, LoadedRope> ropes_;
  HandleTable<Buffer, Rows> buffers_;

  StepLimits limits_;
  std::optional<KvCache> cache_;
  std::optional<Attention> attention_;

  // The uploaded batch.
  std::vector<TokenId> tokens_;
  std::vector<std::int32_t> positions_;
  std::vector<BlockId> block_tables_;
  std::vector<const BlockId*> row_tables_;  ///< [rows]: the blocks of each row's sequence.
};

}  // namespace
}  // namespace troupe::cpu

namespace troupe {

std::vector<std::unique_ptr<Device>> make_cpu_ranks(const CpuOptions& options, int num_ranks) {
  if (options.threads < 0 || options.threads > cpu::max_threads) {
    throw SetupError(fmt::format("--threads is {}, but must be from 0 to {}", options.threads,
                                 cpu::max_threads));
  }
  if (options.kv_dtype == DType::bf16) {
    throw SetupError("the KV cache type is bf16, but on the CPU it must be f16 or f32");
  }
  const int threads = options.threads > 0 ? options.threads : cpu::usable_cores();
  const auto group = std::make_shared<cpu::RankGroup>(num_ranks);
  std::vector<std::unique_ptr<Device>> ranks(num_ranks);
  for (int rank = 0; rank < num_ranks; ++rank) {
    ranks[rank] = std::make_unique<cpu::CpuDevice>(threads, num_ranks * options.num_groups, options,
                                                   group, rank);
  }
  return ranks;
}

std::unique_ptr<Device> make_cpu_device(const CpuOptions& options) {
  return std::move(make_cpu_ranks(options, 1).front());
}

std::span<float> cpu_buffer_row(Device& device, Buffer buffer, int row) {
  TROUPE_CHECK(row >= 0);
  const cpu::Rows rows = dynamic_cast<cpu::CpuDevice&>(device).view(buffer, row + 1);
  return {rows[row], static_cast<std::size_t>(rows.width)};
}

}  // namespace troupe
