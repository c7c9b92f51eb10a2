#include "gpu/cuda_device.hpp"

#include <utility>

#include <fmt/core.h>

#include "core/support/check.hpp"
#include "gpu/buffers.hpp"
#include "gpu/kernels/sizes.hpp"
#include "gpu/kv_cache.hpp"
#include "gpu/matrices.hpp"
#include "gpu/row_ops.hpp"
#include "gpu/runtime/fast_paths.hpp"
#include "gpu/sampler.hpp"
#include "gpu/stacks.hpp"
#include "gpu/state_cache.hpp"
#include "gpu/weights.hpp"
#include "model/device/handle_table.hpp"
#include "model/device/int4.hpp"

namespace troupe::cuda {
namespace {

/// What `reserve` makes.
struct Cache {
  Cache(const CacheShape& shape, DType dtype, const StepLimits& limits, const AttentionRoom& room,
        FastPaths& fast_paths, Buffers& buffers, Queue& queue)
      : inputs(limits, shape),
        blocks(shape, limits.num_blocks, queue),
        kv(blocks, dtype, inputs, room, fast_paths, buffers, queue),
        states(blocks, inputs, buffers, queue) {}

  StepInputs inputs;
  CacheBlocks blocks;
  KvCache kv;
  StateCache states;
};

/// Null for no handle.
template <class Handle, class Item>
const Item* find_in(const HandleTable<Handle, Item>& table, std::optional<Handle> handle) {
  return handle ? &table[*handle] : nullptr;
}

struct RecordedGraph {
  GraphExec executable;
  BufferUse use;
};

/// Any thread may be the caller, so each method that reaches the GPU selects it first.
class CudaDevice final : public Device {
 public:
  CudaDevice(const Gpu& gpu, const CudaOptions& options, std::unique_ptr<Communicator> communicator)
      : gpu_(gpu),
        dtype_(options.dtype),
        kv_dtype_(options.fp8_cache ? DType::fp8 : dtype_),
        memory_utilization_(options.memory_utilization),
        replays_graphs_(options.replays_graphs()),
        int4_(options.int4),
        queue_(gpu.index, std::move(communicator)),
        fast_paths_(options, gpu.index, queue_),
        buffers_(dtype_, queue_),
        matrices_(gpu.capability, buffers_, fast_paths_, queue_),
        row_ops_(buffers_, queue_),
        stacks_(buffers_, fast_paths_, queue_),
        sampler_(queue_),
        attention_room_(gpu.num_multiprocessors) {}

  ~CudaDevice() override { queue_.close(); }

  std::string description() const override {
    return fmt::format("cuda ({}, {}{})", gpu_.name, dtype_ == DType::f16 ? "f16" : "bf16",
                       int4_ ? ", int4" : "");
  }

  Matrix load_matrix(const MatrixSpec& spec) override {
    queue_.select();
    return matrices_.load_matrix(as_kept([&](int) { return spec; }));
  }

  Norm load_norm(const NormSpec& spec) override {
    queue_.select();
    return norms_.add(load(spec, queue_));
  }

  Rope load_rope(const RopeSpec& spec) override {
    queue_.select();
    return ropes_.add(load(spec, queue_));
  }

  Stack load_stack(int count, const StackSource& source) override {
    queue_.select();
    return stacks_.load_stack(count, as_kept(source));
  }

  Vector load_vector(std::span<const float> values) override {
    queue_.select();
    return vectors_.add({static_cast<int>(values.size()),
                         queue_.copy_of(std::vector(values.begin(), values.end()))});
  }

  Mixture load_mixture(const Routing& routing, Stack up, Stack down, int max_rows) override {
    queue_.select();
    return stacks_.load_mixture(routing, up, down, max_rows);
  }

  Convolution load_convolution(const ConvolutionSpec& spec) override {
    queue_.select();
    return convolutions_.add(load(spec, queue_));
  }

  Scan load_scan(const ScanSpec& spec) override {
    queue_.select();
    return scans_.add(load(spec, queue_));
  }

  Buffer allocate(int max_rows, int width, Precision precision) override {
    queue_.select();
    sampler_.reserve(width);
    matrices_.reserve_rows(max_rows);
    return buffers_.allocate(max_rows, width, precision);
  }

  /// It has room for 256 rows of a vocabulary as large as Llama 3's.
  LogitSlice logit_slice() const override { return {.max_rows = 256, .max_bytes = 128 << 20}; }

  DType kv_dtype() const override { return kv_dtype_; }

  void require_support(const AttentionShape& shape) const override {
    KvCache::require_support(shape);
  }

  std::int64_t default_kv_bytes() const override {
    queue_.select();
    return memory_left(memory_utilization_);
  }

  void reserve(const CacheShape& shape, const StepLimits& limits) override {
    TROUPE_CHECK(!cache_);
    queue_.select();
    sampler_.reserve_places(limits.max_segments);
    cache_.emplace(shape, kv_dtype_, limits, attention_room_, fast_paths_, buffers_, queue_);
  }

  void upload(const Batch& batch) override {
    selected_cache().inputs.upload(batch, queue_);
    matrices_.adapters().upload(batch.segments);
  }

  void embed(Matrix tokens, std::optional<Matrix> positions, Buffer out, int rows) override {
    matrices_.embed(tokens, positions, selected_cache().inputs, sampler_.kept_tokens(), out, rows);
  }

  void add_token_types(Matrix types, Buffer out, int rows) override {
    matrices_.add_token_types(types, selected_cache().inputs, out, rows);
  }

  void add_norm(Buffer residual, std::optional<Buffer> delta, Norm norm, Buffer out,
                int rows) override {
    queue_.select();
    row_ops_.add_norm(residual, delta, norms_[norm], out, rows);
  }

  void normalize(Buffer buffer, Norm norm, int rows) override {
    queue_.select();
    row_ops_.normalize(buffer, norms_[norm], rows);
  }

  void combine(Buffer into, Buffer other, const Combination& how, int rows) override {
    queue_.select();
    row_ops_.combine(into, other, how, rows);
  }

  void linear(Buffer in, Matrix matrix, Buffer out, int rows) override {
    queue_.select();
    matrices_.linear(in, matrix, out, rows);
  }

  void linear_by_head(Buffer in, Stack stack, Buffer out, int rows) override {
    queue_.select();
    stacks_.linear_by_head(in, stack, out, rows);
  }

  void mix_experts(Buffer in, Buffer logits, const Mixture& mixture, Buffer out,
                   int rows) override {
    queue_.select();
    stacks_.mix_experts(in, logits, mixture, out, rows);
  }

  void rope_and_store(Buffer qkv, std::optional<HeadNorms> norms, std::optional<Rope> rope,
                      int layer, int rows) override {
    HeadWeights weights;
    if (norms) {
      weights = {&norms_[norms->query], find_in(norms_, norms->key), find_in(norms_, norms->value)};
    }
    weights.rope = find_in(ropes_, rope);
    selected_cache().kv.store(qkv, std::nullopt, weights, layer, rows);
  }

  void store_latents(Buffer queries, Buffer latents, Norm norm, Rope rope, int layer,
                     int rows) override {
    const HeadWeights weights{.key_norm = &norms_[norm], .rope = &ropes_[rope]};
    selected_cache().kv.store(queries, latents, weights, layer, rows);
  }

  void attend(Buffer qkv, int layer, const AttentionOptions& options, Buffer out,
              int rows) override {
    selected_cache().kv.attend(qkv, layer, options, find_in(vectors_, options.sinks), out, rows);
  }

  void convolve(Buffer in, Convolution convolution, int layer, Buffer out, int rows) override {
    selected_cache().states.convolve(in, convolutions_[convolution], layer, out, rows);
  }

  void scan(Buffer qkv, Buffer gates, Scan scan, int layer, Buffer out, int rows) override {
    selected_cache().states.scan(qkv, gates, scans_[scan], layer, out, rows);
  }

  void all_reduce(Buffer buffer, int rows) override {
    if (queue_.is_alone()) return;
    queue_.select();
    const DType dtype = buffers_.dtype_of(buffer);
    queue_.all_reduce(buffers_.to_update(buffer, dtype, rows),
                      std::int64_t{rows} * stride_for(buffers_.width(buffer)), dtype);
  }

  void reserve_adapters(const AdapterRoom& room) override {
    queue_.select();
    matrices_.reserve_adapters(room);
  }

  void load_adapter(int slot, const std::vector<LowRankUpdate>& updates) override {
    queue_.select();
    matrices_.adapters().load(slot, updates);
  }

  std::vector<int> graph_sizes() const override {
    if (!replays_graphs_) return {};
    return {1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512};
  }

  void begin_graph() override {
    queue_.begin_graph();
    buffers_.begin_graph();
  }

  Graph end_graph() override {
    queue_.select();
    BufferUse use = buffers_.end_graph();
    return graphs_.add({queue_.end_graph(), std::move(use)});
  }

  void replay(Graph graph) override {
    queue_.select();
    const RecordedGraph& recorded = graphs_[graph];
    buffers_.prepare_replay(recorded.use);
    if (cache_) cache_->kv.prepare_replay();
    queue_.replay(recorded.executable);
  }

  void copy_blocks(std::span<const BlockCopy> copies) override {
    selected_cache().blocks.copy(copies);
  }

  /// The cache is one allocation, so no part of it can go back.
  void discard_blocks(std::span<const BlockId> /*blocks*/) override {}

  void gather(Buffer in, std::span<const std::int32_t> rows, Buffer out) override {
    queue_.select();
    row_ops_.gather(in, rows, out);
  }

  void average(Buffer in, std::span<const RowRun> runs, Buffer out) override {
    queue_.select();
    row_ops_.average(in, runs, out);
  }

  void sample(Buffer logits, const SampleJob& job, std::span<DrawnToken> results) override {
    queue_.select();
    const int rows = buffers_.max_rows(logits);
    const float* start = as_floats(buffers_.to_read(logits, DType::f32, rows));
    sampler_.run({start, rows, buffers_.width(logits)}, job, results);
  }

  bool keeps_tokens() const override { return true; }

  void finish_sampling() override {
    queue_.select();
    sampler_.finish();
  }

  bool has_sampled() override {
    queue_.select();
    return sampler_.has_finished();
  }

  void synchronize() override {
    finish_sampling();
    queue_.wait();
  }

  std::vector<float> read(Buffer buffer, int rows) override {
    queue_.select();
    const float* start = as_floats(buffers_.to_read(buffer, DType::f32, rows));
    const int width = buffers_.width(buffer);
    const std::int64_t stride = stride_for(width);
    synchronize();  // A copy to pageable memory would block, with no time-out.
    std::vector<float> padded(rows * stride);
    queue_.download(start, std::span(padded));
    queue_.wait();
    std::vector<float> values;
    for (auto row = padded.begin(); row != padded.end(); row += stride) {
      values.insert(values.end(), row, row + width);
    }
    return values;
  }

  void abandon() noexcept override { queue_.abandon(); }

 private:
  Cache& selected_cache() {
    TROUPE_CHECK(cache_);
    queue_.select();
    return *cache_;
  }

  /// Applies --quantization int4. The codes last until the next call, as the floats do.
  StackSource as_kept(const StackSource& source) const {
    if (!int4_) return source;
    auto codes = std::make_shared<std::vector<std::unique_ptr<CodedMatrix>>>();
    return [source, codes](int index) {
      MatrixSpec spec = source(index);
      *codes = round_to_int4(spec);
      return spec;
    };
  }

  Gpu gpu_;
  DType dtype_;
  DType kv_dtype_;
  double memory_utilization_;
  bool replays_graphs_;
  bool int4_;
  Queue queue_;
  FastPaths fast_paths_;
  Buffers buffers_;
  Matrices matrices_;
  RowOps row_ops_;
  Stacks stacks_;
  Sampler sampler_;
  AttentionRoom attention_room_;
  HandleTable<Norm, LoadedNorm> norms_;
  HandleTable<Rope, LoadedRope> ropes_;
  HandleTable<Vector, LoadedVector> vectors_;
  HandleTable<Convolution, LoadedConvolution> convolutions_;
  HandleTable<Scan, LoadedScan> scans_;
  std::optional<Cache> cache_;
  HandleTable<Graph, RecordedGraph> graphs_;
};

}  // namespace

std::unique_ptr<Device> make_device(const Gpu& gpu, const CudaOptions& options,
                                    std::unique_ptr<Communicator> communicator) {
  return std::make_unique<CudaDevice>(gpu, options, std::move(communicator));
}

}  // namespace troupe::cuda
