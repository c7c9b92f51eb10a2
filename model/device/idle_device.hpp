// Takes whatever is loaded and keeps nothing, so a checkpoint can be read through without memory.
#pragma once

#include "model/device/device.hpp"

namespace troupe {

class IdleDevice : public Device {
 public:
  std::string description() const override { return "none"; }

  Matrix load_matrix(const MatrixSpec& /*spec*/) override { return {}; }
  Stack load_stack(int /*count*/, const StackSource& /*source*/) override { return {}; }
  Vector load_vector(std::span<const float> /*values*/) override { return {}; }
  Norm load_norm(const NormSpec& /*spec*/) override { return {}; }
  Rope load_rope(const RopeSpec& /*spec*/) override { return {}; }
  Mixture load_mixture(const Routing&, Stack, Stack, int) override { return {}; }
  Convolution load_convolution(const ConvolutionSpec& /*spec*/) override { return {}; }
  Scan load_scan(const ScanSpec& /*spec*/) override { return {}; }
  Buffer allocate(int, int, Precision) override { return {}; }
  DType kv_dtype() const override { return DType::f16; }
  void require_support(const AttentionShape& /*shape*/) const override {}
  std::int64_t default_kv_bytes() const override { return 0; }
  void reserve(const CacheShape& /*shape*/, const StepLimits& /*limits*/) override {}

  void upload(const Batch& /*batch*/) override {}
  void embed(Matrix, std::optional<Matrix>, Buffer, int) override {}
  void add_token_types(Matrix, Buffer, int) override {}
  void add_norm(Buffer, std::optional<Buffer>, Norm, Buffer, int) override {}
  void normalize(Buffer, Norm, int) override {}
  void combine(Buffer, Buffer, const Combination&, int) override {}
  void linear(Buffer, Matrix, Buffer, int) override {}
  void linear_by_head(Buffer, Stack, Buffer, int) override {}
  void mix_experts(Buffer, Buffer, const Mixture&, Buffer, int) override {}
  void rope_and_store(Buffer, std::optional<HeadNorms>, std::optional<Rope>, int, int) override {}
  void store_latents(Buffer, Buffer, Norm, Rope, int, int) override {}
  void attend(Buffer, int, const AttentionOptions&, Buffer, int) override {}
  void convolve(Buffer, Convolution, int, Buffer, int) override {}
  void scan(Buffer, Buffer, Scan, int, Buffer, int) override {}
  void all_reduce(Buffer, int) override {}

  void copy_blocks(std::span<const BlockCopy> /*copies*/) override {}
  void discard_blocks(std::span<const BlockId> /*blocks*/) override {}
  void gather(Buffer, std::span<const std::int32_t>, Buffer) override {}
  void average(Buffer, std::span<const RowRun>, Buffer) override {}
  void sample(Buffer, const SampleJob&, std::span<DrawnToken>) override {}
  void synchronize() override {}
  std::vector<float> read(Buffer, int) override { return {}; }
};

}  // namespace troupe
