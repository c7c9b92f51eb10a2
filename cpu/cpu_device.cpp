#include "cpu/cpu_device.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "cpu/attention/attention.hpp"
#include "cpu/attention/kv_cache.hpp"
#include "cpu/attention/kv_store.hpp"
#include "cpu/experts/experts.hpp"
#include "cpu/lora/adapters.hpp"
#include "cpu/matmul/linear.hpp"
#include "cpu/matmul/update_shape.hpp"
#include "cpu/matrices.hpp"
#include "cpu/norm/average.hpp"
#include "cpu/norm/combine.hpp"
#include "cpu/norm/norm.hpp"
#include "cpu/recurrent/convolution.hpp"
#include "cpu/recurrent/scan.hpp"
#include "cpu/runtime/host_limits.hpp"
#include "cpu/runtime/memory_budget.hpp"
#include "cpu/runtime/rank_group.hpp"
#include "cpu/runtime/simd.hpp"
#include "cpu/sampling/sampler.hpp"
#include "model/device/handle_table.hpp"

namespace troupe::cpu {
namespace {

constexpr int max_threads = 1024;
constexpr std::int64_t max_default_kv_bytes = std::int64_t{4} << 30;

/// What `reserve` makes.
struct Reserved {
  Reserved(const CacheShape& shape, DType dtype, const StepLimits& limits, ThreadPool& pool)
      : max_rows(limits.max_rows),
        blocks(shape, limits.num_blocks),
        batch(blocks, limits),
        cache(blocks, dtype),
        attention(cache, batch, limits, pool) {}

  int max_rows;
  BlockStore blocks;
  UploadedBatch batch;
  KvCache cache;
  Attention attention;
};

class CpuDevice final : public Device {
 public:
  /// It takes its share of the threads and the memory, as one of `num_devices` in the process.
  CpuDevice(int threads, int num_devices, const CpuOptions& options,
            std::shared_ptr<RankGroup> group, int rank)
      : pool_(std::max(1, threads / num_devices)),
        num_devices_(num_devices),
        kv_dtype_(options.kv_dtype),
        linear_(pool_),
        adapters_(pool_),
        experts_(linear_, pool_),
        sampler_(pool_),
        group_(std::move(group)),
        rank_(rank),
        matrices_(options, budget_, arena_, pool_) {}

  std::string description() const override {
    return fmt::format("cpu ({}, {} thread{}{})", instruction_set(), pool_.size(),
                       pool_.size() == 1 ? "" : "s", matrices_.note());
  }

  Matrix load_matrix(const MatrixSpec& spec) override { return matrices_.load_matrix(spec); }

  Stack load_stack(int count, const StackSource& source) override {
    const Stack stack = matrices_.load_stack(count, source);
    linear_.reserve_products(count);
    return stack;
  }

  Vector load_vector(std::span<const float> values) override {
    return vectors_.add({values.begin(), values.end()});
  }

  Norm load_norm(const NormSpec& spec) override { return norms_.add(PaddedNorm(spec)); }

  Rope load_rope(const RopeSpec& spec) override {
    Rotations rotations(spec);
    if (reserved_) rotations.reserve(reserved_->max_rows);
    return ropes_.add(std::move(rotations));
  }

  Mixture load_mixture(const Routing& routing, Stack up, Stack down, int max_rows) override {
    experts_.reserve({routing, matrices_[up], matrices_[down]}, max_rows);
    return {routers_.add(routing), up, down};
  }

  Convolution load_convolution(const ConvolutionSpec& spec) override {
    return convolutions_.add(PackedConvolution(spec));
  }

  Scan load_scan(const ScanSpec& spec) override {
    check_scan(spec);
    return scans_.add(spec);
  }

  Buffer allocate(int max_rows, int width, Precision /*precision*/) override {
    TROUPE_CHECK(max_rows >= 0 && width >= 0);
    sampler_.reserve(width);
    linear_.reserve(max_rows, width);
    const std::int64_t stride = Rows::stride_for(width);
    return buffers_.add({arena_.allocate<float>(max_rows * stride), max_rows, width, stride});
  }

  DType kv_dtype() const override { return kv_dtype_; }

  void require_support(const AttentionShape& shape) const override { require_head_size(shape); }

  std::int64_t default_kv_bytes() const override {
    const std::optional<std::int64_t> available = available_memory_bytes();
    return std::min(available.value_or(INT64_MAX) / 2, max_default_kv_bytes) / num_devices_;
  }

  void reserve(const CacheShape& shape, const StepLimits& limits) override {
    TROUPE_CHECK(!reserved_);
    reserved_.emplace(shape, kv_dtype_, limits, pool_);
    if (rank_ == 0) budget_.weigh_cache(shape.block_bytes * limits.num_blocks * num_devices_);
    for (Rotations& rope : ropes_) rope.reserve(limits.max_rows);
  }

  void upload(const Batch& batch) override {
    reserved().attention.forget_plans();
    for (Rotations& rope : ropes_) rope.forget();
    reserved().batch.assign(batch);
    adapters_.assign(batch.segments);
  }

  void embed(Matrix tokens, std::optional<Matrix> positions, Buffer out, int rows) override {
    matrices_.embed(tokens, positions, reserved().batch, view(out, rows));
  }

  void add_token_types(Matrix types, Buffer out, int rows) override {
    matrices_.add_token_types(types, reserved().batch, view(out, rows));
  }

  void add_norm(Buffer residual, std::optional<Buffer> delta, Norm norm, Buffer out,
                int rows) override {
    const PaddedNorm& weights = norms_[norm];
    const Rows stream = view(residual, rows, weights.width);
    const Rows added = delta ? view(*delta, rows, weights.width) : Rows{};
    const Rows normed = view(out, rows, weights.width);
    pool_.for_each_row(rows, [&](int row) {
      add_norm_row(stream[row], delta ? added[row] : nullptr, weights, normed[row]);
    });
  }

  void normalize(Buffer buffer, Norm norm, int rows) override {
    const PaddedNorm& weights = norms_[norm];
    TROUPE_CHECK(weights.spec.kind == NormKind::rms);
    const Rows values = view(buffer, rows, weights.width);
    pool_.for_each_row(rows, [&](int row) { normalize_row(values[row], weights); });
  }

  void combine(Buffer into, Buffer other, const Combination& how, int rows) override {
    const Rows first = view(into, rows);
    const Rows second = view(other, rows);
    const bool is_single = second.width == 1;
    TROUPE_CHECK(how.first_column >= 0 &&
                 how.first_column + (is_single ? 1 : first.width) <= second.width);
    pool_.for_each_row(rows, [&](int row) {
      combine_row(first[row], second[row] + how.first_column, is_single, how.kind, first.width);
    });
  }

  void linear(Buffer in, Matrix matrix, Buffer out, int rows) override {
    const PackedMatrix& weights = matrices_[matrix];
    TROUPE_CHECK(in != out);
    const Rows inputs = view(in, rows, weights.inputs);
    linear_.run(inputs, weights, view(out, rows, weights.outputs),
                adapters_.reduce(matrix, inputs));
  }

  void linear_by_head(Buffer in, Stack stack, Buffer out, int rows) override {
    const std::vector<PackedMatrix>& heads = matrices_[stack];
    const int count = static_cast<int>(heads.size());
    TROUPE_CHECK(in != out);
    linear_.run_by_head(view(in, rows, count * heads[0].inputs), heads,
                        view(out, rows, count * heads[0].outputs));
  }

  void mix_experts(Buffer in, Buffer logits, const Mixture& mixture, Buffer out,
                   int rows) override {
    const PackedMixture packed{routers_[mixture.router], matrices_[mixture.up],
                               matrices_[mixture.down]};
    experts_.run(view(in, rows, packed.up[0].inputs),
                 view(logits, rows, packed.routing.rule.num_experts), packed,
                 view(out, rows, packed.down[0].outputs));
  }

  void rope_and_store(Buffer qkv, std::optional<HeadNorms> norms, std::optional<Rope> rope,
                      int layer, int rows) override {
    const NewHeads heads{.qkv = view_step(qkv, rows, shape_of(layer).qkv_width()),
                         .query_norm = norms ? &norms_[norms->query] : nullptr,
                         .key_norm = norms && norms->key ? &norms_[*norms->key] : nullptr,
                         .value_norm = norms && norms->value ? &norms_[*norms->value] : nullptr,
                         .rotations = rope ? &rotations_of(*rope) : nullptr};
    store_heads(heads, reserved().batch, reserved().cache, layer, pool_);
  }

  void store_latents(Buffer queries, Buffer latents, Norm norm, Rope rope, int layer,
                     int rows) override {
    const NewLatents heads{view_step(queries, rows, shape_of(layer).query_width()),
                           view_step(latents, rows, shape_of(layer).head_size), norms_[norm],
                           rotations_of(rope)};
    cpu::store_latents(heads, reserved().batch, reserved().cache, layer, pool_);
  }

  void attend(Buffer qkv, int layer, const AttentionOptions& options, Buffer out,
              int rows) override {
    reserved().attention.run(
        {.qkv = view_step(qkv, rows, shape_of(layer).qkv_width()),
         .layer = layer,
         .scale = options.scale,
         .window = options.window,
         .sinks = options.sinks ? vectors_[*options.sinks] : std::span<const float>(),
         .out = view_step(out, rows, shape_of(layer).query_width()),
         .is_bidirectional = options.is_bidirectional});
  }

  void convolve(Buffer in, Convolution convolution, int layer, Buffer out, int rows) override {
    const PackedConvolution& packed = convolutions_[convolution];
    TROUPE_CHECK(in != out);
    convolve_rows(view_step(in, rows, packed.shape.channels), packed, state_of(layer),
                  view_step(out, rows, packed.shape.channels), pool_);
  }

  void scan(Buffer qkv, Buffer gates, Scan scan, int layer, Buffer out, int rows) override {
    const ScanSpec& spec = scans_[scan];
    TROUPE_CHECK(qkv != out && gates != out);
    scan_rows({view_step(qkv, rows, spec.shape.qkv_width()),
               view_step(gates, rows, spec.shape.gates_width()), spec, state_of(layer),
               view_step(out, rows, spec.shape.value_width())},
              pool_);
  }

  void all_reduce(Buffer buffer, int rows) override {
    group_->all_reduce(rank_, view(buffer, rows));
  }

  void reserve_adapters(const AdapterRoom& room) override {
    adapters_.reserve(room, [&](Matrix matrix) { return update_shape_of(matrices_[matrix]); });
  }

  void load_adapter(int slot, const std::vector<LowRankUpdate>& updates) override {
    adapters_.load(slot, updates);
  }

  void copy_blocks(std::span<const BlockCopy> copies) override {
    for (const BlockCopy& copy : copies) {
      reserved().blocks.copy(copy);
      reserved().cache.copy_exponents(copy);
    }
  }

  void discard_blocks(std::span<const BlockId> blocks) override {
    reserved().blocks.discard(blocks);
  }

  void gather(Buffer in, std::span<const std::int32_t> rows, Buffer out) override {
    const Rows from = buffers_[in];
    const Rows to = view(out, static_cast<int>(rows.size()), from.width);
    for (int row = 0; row < to.count; ++row) {
      TROUPE_CHECK(rows[row] >= 0 && rows[row] < from.count);
      std::memmove(to[row], from[rows[row]], from.width * sizeof(float));
    }
  }

  void average(Buffer in, std::span<const RowRun> runs, Buffer out) override {
    average_rows(buffers_[in], runs, view(out, static_cast<int>(runs.size())), pool_);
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

  /// For the ops that take every row of the uploaded batch.
  Rows view_step(Buffer buffer, int rows, int expected_width) {
    TROUPE_CHECK(rows == reserved().batch.num_rows());
    return view(buffer, rows, expected_width);
  }

  Reserved& reserved() {
    TROUPE_CHECK(reserved_);
    return *reserved_;
  }

  const AttentionShape& shape_of(int layer) { return reserved().cache.shape_of(layer); }

  LayerState state_of(int layer) {
    const BlockStore& blocks = reserved().blocks;
    return {blocks, reserved().batch, blocks.shape().state_layers.at(layer)};
  }

  const Rotations& rotations_of(Rope rope) {
    ropes_[rope].compute(reserved().batch.positions(), pool_);
    return ropes_[rope];
  }

  ThreadPool pool_;
  int num_devices_;
  DType kv_dtype_;
  Linear linear_;
  Adapters adapters_;
  Experts experts_;
  Sampler sampler_;
  std::shared_ptr<RankGroup> group_;
  int rank_;
  MemoryBudget budget_;
  Arena arena_;
  Matrices matrices_;
  HandleTable<Vector, std::vector<float>> vectors_;
  HandleTable<Norm, PaddedNorm> norms_;
  HandleTable<Rope, Rotations> ropes_;
  HandleTable<ExpertRouter, Routing> routers_;
  HandleTable<Convolution, PackedConvolution> convolutions_;
  HandleTable<Scan, ScanSpec> scans_;
  HandleTable<Buffer, Rows> buffers_;
  std::optional<Reserved> reserved_;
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
    throw SetupError("the KV cache type is bf16, but on the CPU it must be f16, f32 or fp8");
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
