// Devices that wrap the CPU's, to stand in for a GPU and its graphs.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "core/support/check.hpp"
#include "model/device/device.hpp"

namespace troupe::test {

/// Passes everything on, the forward ops by way of `enqueue`, and notes what it saw.
class WrappedDevice : public Device {
 public:
  explicit WrappedDevice(std::shared_ptr<Device> wrapped) : inner(std::move(wrapped)) {}

  std::string description() const override { return inner->description(); }
  Matrix load_matrix(const MatrixSpec& spec) override {
    input_sizes.push_back(spec.input_sizes);
    return inner->load_matrix(spec);
  }
  Norm load_norm(const NormSpec& spec) override { return inner->load_norm(spec); }
  Rope load_rope(const RopeSpec& spec) override { return inner->load_rope(spec); }
  Stack load_stack(int count, const StackSource& source) override {
    return inner->load_stack(count, source);
  }
  Vector load_vector(std::span<const float> values) override { return inner->load_vector(values); }
  Mixture load_mixture(const Routing& routing, Stack up, Stack down, int max_rows) override {
    return inner->load_mixture(routing, up, down, max_rows);
  }
  Convolution load_convolution(const ConvolutionSpec& spec) override {
    return inner->load_convolution(spec);
  }
  Scan load_scan(const ScanSpec& spec) override { return inner->load_scan(spec); }
  Buffer allocate(int max_rows, int width, Precision precision) override {
    return inner->allocate(max_rows, width, precision);
  }
  LogitSlice logit_slice() const override { return slice; }
  DType kv_dtype() const override { return inner->kv_dtype(); }
  void require_support(const AttentionShape& shape) const override {
    inner->require_support(shape);
  }
  std::int64_t default_kv_bytes() const override { return inner->default_kv_bytes(); }
  void reserve(const CacheShape& shape, const StepLimits& limits) override {
    inner->reserve(shape, limits);
  }

  void upload(const Batch& batch) override { inner->upload(batch); }
  void embed(Matrix tokens, std::optional<Matrix> positions, Buffer out, int rows) override {
    enqueue([=, this] { inner->embed(tokens, positions, out, rows); });
  }
  void add_norm(Buffer residual, std::optional<Buffer> delta, Norm norm, Buffer out,
                int rows) override {
    enqueue([=, this] { inner->add_norm(residual, delta, norm, out, rows); });
  }
  void linear(Buffer in, Matrix matrix, Buffer out, int rows) override {
    enqueue([=, this] { inner->linear(in, matrix, out, rows); });
  }
  void rope_and_store(Buffer qkv, std::optional<HeadNorms> norms, std::optional<Rope> rope,
                      int layer, int rows) override {
    enqueue([=, this] { inner->rope_and_store(qkv, norms, rope, layer, rows); });
  }
  void attend(Buffer qkv, int layer, const AttentionOptions& options, Buffer out,
              int rows) override {
    enqueue([=, this] { inner->attend(qkv, layer, options, out, rows); });
  }
  void normalize(Buffer buffer, Norm norm, int rows) override {
    enqueue([=, this] { inner->normalize(buffer, norm, rows); });
  }
  void add_token_types(Matrix types, Buffer out, int rows) override {
    enqueue([=, this] { inner->add_token_types(types, out, rows); });
  }
  void average(Buffer in, std::span<const RowRun> runs, Buffer out) override {
    inner->average(in, runs, out);
  }
  void reserve_adapters(const AdapterRoom& room) override { inner->reserve_adapters(room); }
  void load_adapter(int slot, const std::vector<LowRankUpdate>& updates) override {
    inner->load_adapter(slot, updates);
  }
  void combine(Buffer into, Buffer other, const Combination& how, int rows) override {
    enqueue([=, this] { inner->combine(into, other, how, rows); });
  }
  void linear_by_head(Buffer in, Stack stack, Buffer out, int rows) override {
    enqueue([=, this] { inner->linear_by_head(in, stack, out, rows); });
  }
  void mix_experts(Buffer in, Buffer logits, const Mixture& mixture, Buffer out,
                   int rows) override {
    enqueue([=, this] { inner->mix_experts(in, logits, mixture, out, rows); });
  }
  void store_latents(Buffer queries, Buffer latents, Norm norm, Rope rope, int layer,
                     int rows) override {
    enqueue([=, this] { inner->store_latents(queries, latents, norm, rope, layer, rows); });
  }
  void convolve(Buffer in, Convolution convolution, int layer, Buffer out, int rows) override {
    enqueue([=, this] { inner->convolve(in, convolution, layer, out, rows); });
  }
  void scan(Buffer qkv, Buffer gates, Scan scan, int layer, Buffer out, int rows) override {
    enqueue([=, this] { inner->scan(qkv, gates, scan, layer, out, rows); });
  }
  void all_reduce(Buffer buffer, int rows) override {
    enqueue([=, this] { inner->all_reduce(buffer, rows); });
  }

  void copy_blocks(std::span<const BlockCopy> copies) override { inner->copy_blocks(copies); }
  void discard_blocks(std::span<const BlockId> blocks) override { inner->discard_blocks(blocks); }
  void gather(Buffer in, std::span<const std::int32_t> rows, Buffer out) override {
    slices.push_back(static_cast<int>(rows.size()));
    inner->gather(in, rows, out);
  }
  /// As on a GPU, results appear only when they are waited for.
  void sample(Buffer logits, const SampleJob& job, std::span<DrawnToken> results) override {
    auto& held = held_.emplace_back(results, std::vector<DrawnToken>(results.size()));
    inner->sample(logits, job, held.second);
  }
  void synchronize() override {
    inner->synchronize();
    for (auto& [results, drawn] : held_) std::ranges::move(drawn, results.begin());
    held_.clear();
  }

  std::vector<float> read(Buffer buffer, int rows) override { return inner->read(buffer, rows); }

  LogitSlice slice;
  std::vector<std::vector<float>> input_sizes;  ///< Of each matrix that was loaded.
  std::vector<int> slices;                      ///< The rows of each gather.

 protected:
  virtual void enqueue(const std::function<void()>& op) { op(); }

  std::shared_ptr<Device> inner;

 private:
  std::vector<std::pair<std::span<DrawnToken>, std::vector<DrawnToken>>> held_;
};

/// Like a CUDA graph, a recording runs nothing and freezes the arguments of every op.
class GraphDevice : public WrappedDevice {
 public:
  using WrappedDevice::WrappedDevice;

  std::vector<int> graph_sizes() const override { return {1, 4, 8, 16}; }
  void begin_graph() override {
    graphs_.push_back({uploaded_rows_});
    recording_ = true;
  }
  Graph end_graph() override {
    recording_ = false;
    return static_cast<Graph>(graphs_.size() - 1);
  }
  void replay(Graph graph) override {
    const Recording& recording = graphs_.at(static_cast<std::size_t>(graph));
    TROUPE_CHECK(recording.rows == uploaded_rows_);
    replayed_rows.push_back(recording.rows);
    for (const auto& op : recording.ops) op();
  }
  void upload(const Batch& batch) override {
    TROUPE_CHECK(!recording_);
    uploaded_rows_ = static_cast<int>(batch.tokens.size());
    inner->upload(batch);
  }

  std::size_t num_graphs() const { return graphs_.size(); }
  std::vector<int> replayed_rows;

 private:
  struct Recording {
    int rows = 0;
    std::vector<std::function<void()>> ops;
  };

  void enqueue(const std::function<void()>& op) override {
    if (recording_) return graphs_.back().ops.push_back(op);
    op();
  }

  std::vector<Recording> graphs_;
  bool recording_ = false;
  int uploaded_rows_ = 0;
};

}  // namespace troupe::test
