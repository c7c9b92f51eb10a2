#include "gpu/cuda_device.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/support/check.hpp"
#include "gpu/buffers.hpp"
#include "gpu/kernels/sizes.hpp"
#include "gpu/kv_cache.hpp"
#include "gpu/matmul.hpp"
#include "gpu/sampler.hpp"
#include "gpu/weights.hpp"
#include "model/device/handle_table.hpp"

namespace troupe::cuda {
namespace {

constexpr std::size_t gathered_per_launch = 1024;

float* as_floats(std::byte* address) {
  return reinterpret_cast<float*>(address);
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
        queue_(gpu.index, std::move(communicator)),
        matmul_(dtype_),
        buffers_(dtype_, queue_),
        sampler_(queue_),
        gather_sources_(device_array<std::int32_t>(gathered_per_launch)) {}

  ~CudaDevice() override { queue_.close(); }

  std::string description() const override {
    return fmt::format("cuda ({}, {})", gpu_.name, dtype_ == DType::f16 ? "f16" : "bf16");
  }

  Matrix load_matrix(const MatrixSpec& spec) override {
    queue_.select();
    LoadedMatrix matrix = load(spec, dtype_, queue_);
    if (matrix.gated) reserve_gate_scratch(gate_rows_, matrix.stacked_outputs);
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

  Buffer allocate(int max_rows, int width) override {
    queue_.select();
    sampler_.reserve(width);
    reserve_gate_scratch(max_rows, gate_width_);
    return buffers_.allocate(max_rows, width);
  }

  /// The largest graph's rows, for a vocabulary as large as Llama 3's.
  LogitSlice logit_slice() const override { return {.max_rows = 256, .max_bytes = 128 << 20}; }

  std::int64_t kv_block_bytes(const AttentionShape& shape) const override {
    return KvCache::block_bytes(shape, dtype_);
  }

  std::int64_t default_kv_bytes() const override {
    queue_.select();
    return memory_left(memory_utilization_);
  }

  void reserve(const AttentionShape& shape, const StepLimits& limits) override {
    TROUPE_CHECK(!cache_);
    queue_.select();
    cache_.emplace(shape, dtype_, limits.num_blocks, gpu_.num_multiprocessors, queue_);
    inputs_.emplace(limits, shape.block_size);
  }

  void upload(const Batch& batch) override {
    TROUPE_CHECK(inputs_);
    queue_.select();
    inputs_->upload(batch, queue_);
  }

  void embed(Matrix tokens, std::optional<Matrix> positions, Buffer out, int rows) override {
    TROUPE_CHECK(inputs_ && rows <= inputs_->num_rows());
    queue_.select();
    const int width = buffers_.width(out);
    const auto table = [&](Matrix handle, int max_id) {
      const LoadedMatrix& matrix = matrices_[handle];
      TROUPE_CHECK(!matrix.gated && matrix.inputs == width && max_id < matrix.outputs);
      return matrix.weights.get();
    };
    queue_.run(
        EmbedArgs{.dtype = dtype_,
                  .rows = rows,
                  .stride = stride_for(width),
                  .inputs = inputs_->rows(),
                  .tokens = table(tokens, inputs_->max_token()),
                  .token_scale = matrices_[tokens].embedding_scale,
                  .positions = positions ? table(*positions, inputs_->max_position()) : nullptr,
                  .out = as_floats(buffers_.to_write(out, {DType::f32}, rows))});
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
                           .residual = as_floats(buffers_.to_update(residual, DType::f32, rows)),
                           .delta = delta ? buffers_.to_read(*delta, dtype_, rows) : nullptr,
                           .out = buffers_.to_write(out, {dtype_}, rows)});
  }

  void linear(Buffer in, Matrix matrix, Buffer out, int rows) override {
    const LoadedMatrix& loaded = matrices_[matrix];
    TROUPE_CHECK(in != out);
    TROUPE_CHECK(buffers_.width(in) == loaded.inputs && buffers_.width(out) == loaded.outputs);
    if (rows == 0) return;
    queue_.select();
    const DType out_dtype = buffers_.contents(in).gathered && !loaded.gated ? DType::f32 : dtype_;
    const std::byte* input = buffers_.to_read(in, dtype_, rows);
    std::byte* output = buffers_.to_write(out, {out_dtype}, rows);
    std::byte* products = loaded.gated ? gate_scratch_.get() : output;
    const ProductShape shape{rows, loaded.inputs, loaded.stacked_outputs, out_dtype};
    if (!matmul_.has_planned(shape)) queue_.wait_for_sums();  // It may need a new kernel.
    queue_.run(matmul_.product(shape, loaded.weights.get(), input, products));
    if (!loaded.gated && !loaded.bias && loaded.activation == Activation::none) return;
    queue_.run(ActivateArgs{.dtype = out_dtype,
                            .rows = rows,
                            .stride = stride_for(loaded.outputs),
                            .activation = loaded.activation,
                            .gated = loaded.gated,
                            .bias = loaded.bias.get(),
                            .products = products,
                            .out = output});
  }

  void rope_and_store(Buffer qkv, std::optional<HeadNorms> norms, std::optional<Rope> rope,
                      int layer, int rows) override {
    check_qkv(qkv, rows);
    queue_.select();
    cache_->rope_and_store(*inputs_, buffers_.to_update(qkv, dtype_, rows),
                           norms ? head_norm(norms->query) : HeadNorm{},
                           norms ? head_norm(norms->key) : HeadNorm{},
                           rope ? &ropes_[*rope] : nullptr, layer);
  }

  void attend(Buffer qkv, int layer, const AttentionOptions& options, Buffer out,
              int rows) override {
    check_qkv(qkv, rows);
    TROUPE_CHECK(buffers_.width(out) == cache_->shape().num_heads * cache_->shape().head_size);
    queue_.select();
    const std::byte* queries = buffers_.to_read(qkv, dtype_, rows);
    cache_->attend(*inputs_, queries, layer, options, buffers_.to_write(out, {dtype_}, rows));
  }

  void all_reduce(Buffer buffer, int rows) override {
    if (queue_.is_alone()) return;
    queue_.select();
    const DType dtype = buffers_.contents(buffer).dtype;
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
    TROUPE_CHECK(cache_);
    queue_.select();
    cache_->copy_blocks(copies);
  }

  /// The cache is one allocation, so no part of it can go back.
  void discard_blocks(std::span<const BlockId> /*blocks*/) override {}

  void gather(Buffer in, std::span<const std::int32_t> rows, Buffer out) override {
    TROUPE_CHECK(in != out && buffers_.width(in) == buffers_.width(out));
    for (const int row : rows) TROUPE_CHECK(row >= 0 && row < buffers_.max_rows(in));
    queue_.select();
    const DType dtype = buffers_.contents(in).dtype;
    const std::int64_t row_bytes = stride_for(buffers_.width(in)) * size_of(dtype);
    const std::byte* from = buffers_.to_read(in, dtype, buffers_.max_rows(in));
    std::byte* to = buffers_.to_write(out, {dtype, true}, static_cast<int>(rows.size()));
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
  void check_qkv(Buffer qkv, int rows) const {
    TROUPE_CHECK(inputs_ && rows == inputs_->num_rows());
    const AttentionShape& shape = cache_->shape();
    TROUPE_CHECK(buffers_.width(qkv) ==
                 (shape.num_heads + 2 * shape.num_kv_heads) * shape.head_size);
  }

  HeadNorm head_norm(Norm norm) const {
    const LoadedNorm& loaded = norms_[norm];
    TROUPE_CHECK(loaded.kind == NormKind::rms && !loaded.bias);
    TROUPE_CHECK(loaded.width == cache_->shape().head_size);
    return {loaded.weight.get(), loaded.epsilon};
  }

  /// It grows during loading, so that it is counted when the KV cache is sized.
  void reserve_gate_scratch(int rows, int width) {
    if (rows <= gate_rows_ && width <= gate_width_) return;
    TROUPE_CHECK(graphs_.empty());  // They hold its address.
    rows = std::max(rows, gate_rows_);
    width = std::max(width, gate_width_);
    gate_scratch_ = device_array<std::byte>(size_of(dtype_) * rows * width);
    gate_rows_ = rows;
    gate_width_ = width;
  }

  Gpu gpu_;
  DType dtype_;
  double memory_utilization_;
  bool replays_graphs_;
  Queue queue_;
  Matmul matmul_;
  Buffers buffers_;
  Sampler sampler_;
  DeviceArray<std::int32_t> gather_sources_;
  HandleTable<Matrix, LoadedMatrix> matrices_;
  HandleTable<Norm, LoadedNorm> norms_;
  HandleTable<Rope, LoadedRope> ropes_;

  DeviceArray<std::byte> gate_scratch_;  ///< A gated matrix's two products.
  int gate_rows_ = 0;
  int gate_width_ = 0;

  std::optional<KvCache> cache_;
  std::optional<StepInputs> inputs_;
  HandleTable<Graph, RecordedGraph> graphs_;
};

}  // namespace

std::unique_ptr<Device> make_device(const Gpu& gpu, const CudaOptions& options,
                                    std::unique_ptr<Communicator> communicator) {
  return std::make_unique<CudaDevice>(gpu, options, std::move(communicator));
}

}  // namespace troupe::cuda
