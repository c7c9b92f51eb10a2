#include "gpu/cuda_device.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/support/check.hpp"
#include "gpu/buffers.hpp"
#include "gpu/coded_products.hpp"
#include "gpu/kernels/sizes.hpp"
#include "gpu/kv_cache.hpp"
#include "gpu/matmul.hpp"
#include "gpu/sampler.hpp"
#include "gpu/scratch.hpp"
#include "gpu/stacks.hpp"
#include "gpu/state_cache.hpp"
#include "gpu/weights.hpp"
#include "model/device/handle_table.hpp"
#include "model/device/int4.hpp"

namespace troupe::cuda {
namespace {

constexpr std::size_t gathered_per_launch = 1024;

/// What `reserve` makes.
struct Cache {
  Cache(const CacheShape& shape, const StepLimits& limits, const Gpu& gpu, Buffers& buffers,
        Queue& queue)
      : inputs(limits, shape),
        blocks(shape, limits.num_blocks, queue),
        kv(blocks, inputs, gpu.num_multiprocessors, buffers, queue),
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
        memory_utilization_(options.memory_utilization),
        replays_graphs_(options.replays_graphs()),
        int4_(options.int4),
        queue_(gpu.index, std::move(communicator)),
        matmul_(dtype_),
        coded_products_(dtype_, matmul_, queue_),
        buffers_(dtype_, queue_),
        stacks_(buffers_, queue_),
        sampler_(queue_),
        gather_sources_(device_array<std::int32_t>(gathered_per_launch)) {}

  ~CudaDevice() override { queue_.close(); }

  std::string description() const override {
    return fmt::format("cuda ({}, {}{})", gpu_.name, dtype_ == DType::f16 ? "f16" : "bf16",
                       int4_ ? ", int4" : "");
  }

  Matrix load_matrix(const MatrixSpec& spec) override {
    queue_.select();
    LoadedMatrix matrix = load(1, as_kept([&](int) { return spec; }), dtype_, queue_);
    if (matrix.gated) reserve_gate_scratch(gate_rows_, matrix.stacked_outputs);
    if (!matrix.weights) coded_products_.reserve(matrix);
    return matrices_.add(std::move(matrix));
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
    reserve_gate_scratch(max_rows, gate_width_);
    return buffers_.allocate(max_rows, width, precision);
  }

  /// The largest graph's rows, for a vocabulary as large as Llama 3's.
  LogitSlice logit_slice() const override { return {.max_rows = 256, .max_bytes = 128 << 20}; }

  DType kv_dtype() const override { return dtype_; }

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
    cache_.emplace(shape, limits, gpu_, buffers_, queue_);
  }

  void upload(const Batch& batch) override { selected_cache().inputs.upload(batch, queue_); }

  void embed(Matrix tokens, std::optional<Matrix> positions, Buffer out, int rows) override {
    const StepInputs& inputs = selected_cache().inputs;
    TROUPE_CHECK(rows <= inputs.num_rows());
    const int width = buffers_.width(out);
    const auto table = [&](Matrix handle, int max_id) {
      const LoadedMatrix& matrix = matrices_[handle];
      TROUPE_CHECK(!matrix.gated && matrix.inputs == width && max_id < matrix.outputs);
      return EmbeddingTable{matrix.weights.get(), matrix.coded.weights()};
    };
    queue_.run(EmbedArgs{
        .dtype = dtype_,
        .rows = rows,
        .stride = stride_for(width),
        .inputs = inputs.rows(),
        .tokens = table(tokens, inputs.max_token()),
        .token_scale = matrices_[tokens].embedding_scale,
        .positions = positions ? table(*positions, inputs.max_position()) : EmbeddingTable{},
        .out = as_floats(buffers_.to_write(out, DType::f32, rows))});
  }

  void add_norm(Buffer residual, std::optional<Buffer> delta, Norm norm, Buffer out,
                int rows) override {
    queue_.select();
    const LoadedNorm& loaded = norms_[norm];
    for (const Buffer buffer : {residual, delta.value_or(out), out}) {
      TROUPE_CHECK(buffers_.width(buffer) == loaded.width);
    }
    queue_.run(AddNormArgs{.dtype = dtype_,
                           .rows = rows,
                           .width = loaded.width,
                           .stride = stride_for(loaded.width),
                           .kind = loaded.kind,
                           .epsilon = loaded.epsilon,
                           .weight = loaded.weight.get(),
                           .bias = loaded.bias.get(),
                           .delta_weight = loaded.delta_weight.get(),
                           .residual_scale = loaded.residual_scale,
                           .residual = as_floats(buffers_.to_update(residual, DType::f32, rows)),
                           .delta = delta ? buffers_.to_read(*delta, dtype_, rows) : nullptr,
                           .out = buffers_.to_write(out, dtype_, rows)});
  }

  void normalize(Buffer buffer, Norm norm, int rows) override {
    queue_.select();
    const LoadedNorm& loaded = norms_[norm];
    TROUPE_CHECK(loaded.kind == NormKind::rms && !loaded.bias);
    TROUPE_CHECK(buffers_.width(buffer) == loaded.width);
    queue_.run(NormalizeArgs{.dtype = dtype_,
                             .rows = rows,
                             .stride = stride_for(loaded.width),
                             .num_groups = loaded.width / loaded.group_size,
                             .group_size = loaded.group_size,
                             .epsilon = loaded.epsilon,
                             .weight = loaded.weight.get(),
                             .values = buffers_.to_update(buffer, dtype_, rows)});
  }

  void combine(Buffer into, Buffer other, const Combination& how, int rows) override {
    queue_.select();
    const int width = buffers_.width(into);
    const int other_width = buffers_.width(other);
    const int step = other_width == 1 ? 0 : 1;
    TROUPE_CHECK(how.first_column >= 0 && how.first_column + (width - 1) * step < other_width);
    queue_.run(CombineArgs{.dtype = dtype_,
                           .rows = rows,
                           .width = width,
                           .stride = stride_for(width),
                           .how = how,
                           .other_stride = stride_for(other_width),
                           .other_step = step,
                           .other = buffers_.to_read(other, dtype_, rows),
                           .into = buffers_.to_update(into, dtype_, rows)});
  }

  void linear(Buffer in, Matrix matrix, Buffer out, int rows) override {
    const LoadedMatrix& loaded = matrices_[matrix];
    TROUPE_CHECK(in != out);
    TROUPE_CHECK(buffers_.width(in) == loaded.inputs && buffers_.width(out) == loaded.outputs);
    if (rows == 0) return;
    queue_.select();
    const DType out_dtype =
        buffers_.precision(out) == Precision::float32 && !loaded.gated ? DType::f32 : dtype_;
    const std::byte* input = buffers_.to_read(in, dtype_, rows);
    std::byte* output = buffers_.to_write(out, out_dtype, rows);
    std::byte* products =
        loaded.gated ? gate_scratch_.take(size_of(dtype_) * rows * loaded.stacked_outputs) : output;
    const ProductShape shape{rows, loaded.inputs, loaded.stacked_outputs, out_dtype};
    if (loaded.weights) {
      matmul_.run(shape, loaded.weights.get(), input, products, queue_);
    } else {
      coded_products_.run(shape, loaded.coded.weights(), input, products);
    }
    if (!loaded.gated && !loaded.bias && loaded.activation.kind == Activation::none) return;
    queue_.run(ActivateArgs{.dtype = out_dtype,
                            .rows = rows,
                            .stride = stride_for(loaded.outputs),
                            .activation = loaded.activation,
                            .gated = loaded.gated,
                            .bias = loaded.bias.get(),
                            .products = products,
                            .out = output},
               out_dtype == DType::f32 ? 1 : 0);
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

  std::vector<int> graph_sizes() const override {
    if (!replays_graphs_) return {};
    return {1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256};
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
    queue_.replay(recorded.executable);
  }

  void copy_blocks(std::span<const BlockCopy> copies) override {
    selected_cache().blocks.copy(copies);
  }

  /// The cache is one allocation, so no part of it can go back.
  void discard_blocks(std::span<const BlockId> /*blocks*/) override {}

  void gather(Buffer in, std::span<const std::int32_t> rows, Buffer out) override {
    TROUPE_CHECK(in != out && buffers_.width(in) == buffers_.width(out));
    for (const int row : rows) TROUPE_CHECK(row >= 0 && row < buffers_.max_rows(in));
    queue_.select();
    const DType dtype = buffers_.dtype_of(in);
    const std::int64_t row_bytes = stride_for(buffers_.width(in)) * size_of(dtype);
    const std::byte* from = buffers_.to_read(in, dtype, buffers_.max_rows(in));
    std::byte* to = buffers_.to_write(out, dtype, static_cast<int>(rows.size()));
    for (std::size_t first = 0; first < rows.size(); first += gathered_per_launch) {
      const std::size_t count = std::min(rows.size() - first, gathered_per_launch);
      queue_.upload(rows.subspan(first, count), gather_sources_.get());
      queue_.run(GatherArgs{static_cast<int>(count), static_cast<int>(row_bytes),
                            gather_sources_.get(), from, to + first * row_bytes});
    }
  }

  void sample(Buffer logits, const SampleJob& job, std::span<DrawnToken> results) override {
    queue_.select();
    const int rows = buffers_.max_rows(logits);
    const float* start = as_floats(buffers_.to_read(logits, DType::f32, rows));
    sampler_.run({start, rows, buffers_.width(logits)}, job, results);
  }

  void synchronize() override {
    queue_.select();
    sampler_.finish();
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

  void reserve_gate_scratch(int rows, int width) {
    gate_rows_ = std::max(rows, gate_rows_);
    gate_width_ = std::max(width, gate_width_);
    gate_scratch_.reserve(size_of(dtype_) * gate_rows_ * gate_width_);
  }

  Gpu gpu_;
  DType dtype_;
  double memory_utilization_;
  bool replays_graphs_;
  bool int4_;
  Queue queue_;
  Matmul matmul_;
  CodedProducts coded_products_;
  Buffers buffers_;
  Stacks stacks_;
  Sampler sampler_;
  DeviceArray<std::int32_t> gather_sources_;
  HandleTable<Matrix, LoadedMatrix> matrices_;
  HandleTable<Norm, LoadedNorm> norms_;
  HandleTable<Rope, LoadedRope> ropes_;
  HandleTable<Vector, LoadedVector> vectors_;
  HandleTable<Convolution, LoadedConvolution> convolutions_;
  HandleTable<Scan, LoadedScan> scans_;

  Scratch<std::byte> gate_scratch_;  ///< A gated matrix's two products.
  int gate_rows_ = 0;
  int gate_width_ = 0;

  std::optional<Cache> cache_;
  HandleTable<Graph, RecordedGraph> graphs_;
};

}  // namespace

std::unique_ptr<Device> make_device(const Gpu& gpu, const CudaOptions& options,
                                    std::unique_ptr<Communicator> communicator) {
  return std::make_unique<CudaDevice>(gpu, options, std::move(communicator));
}

}  // namespace troupe::cuda
