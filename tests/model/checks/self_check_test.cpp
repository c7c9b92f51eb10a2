#include "model/checks/self_check.hpp"

#include "core/error.hpp"
#include "model/device/low_rank.hpp"
#include "tests/model/test_devices.hpp"
#include "tests/model/tiny_model.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// Makes one plausible mistake, which is named after the op or the feature that it is in.
class SpoiledDevice : public GraphDevice {
 public:
  explicit SpoiledDevice(std::string mistake, std::unique_ptr<Device> cpu = exact_cpu())
      : GraphDevice(std::move(cpu)), mistake_(std::move(mistake)) {}

  Norm load_norm(const NormSpec& spec) override {
    NormSpec loaded = spec;
    if (mistake_ == "add_norm" && spec.group_size == 0) loaded.kind = NormKind::layer;
    if (mistake_ == "delta norm") loaded.delta_weight.clear();
    if (mistake_ == "residual scale") loaded.residual_scale = 1;
    if (mistake_ == "normalize") loaded.group_size = 0;
    return inner->load_norm(loaded);
  }
  Rope load_rope(const RopeSpec& spec) override {
    RopeSpec loaded = spec;
    if (mistake_ == "rope scale") loaded.scale = 1;
    if (mistake_ == "query growth") loaded.query_growth = 0;
    return inner->load_rope(loaded);
  }
  Matrix load_matrix(const MatrixSpec& spec) override {
    MatrixSpec loaded = spec;
    if (mistake_ == "linear" && spec.gate) std::swap(*loaded.gate, loaded.parts.front());
    if (mistake_ == "embedding scale") loaded.embedding_scale = 1;
    if (mistake_ == "relu" && spec.activation == Activation::relu) loaded.activation = {};
    if (mistake_ == "cap" && spec.activation == Activation::soft_cap) loaded.activation = {};
    return inner->load_matrix(loaded);
  }
  Stack load_stack(int count, const StackSource& source) override {
    return inner->load_stack(count, [&](int index) {
      MatrixSpec spec = source(index);
      if (mistake_ == "expert bias") spec.gate_bias.clear();
      if (mistake_ == "clamp") spec.limit = 100;
      if (mistake_ == "head matrix" && index == 1) spec = source(0);
      return spec;
    });
  }
  Mixture load_mixture(const Routing& routing, Stack up, Stack down, int max_rows) override {
    Routing loaded = routing;
    if (mistake_ == "groups") loaded.rule.top_groups = loaded.rule.num_groups;
    if (mistake_ == "renormalizing") loaded.rule.renormalizes = false;
    if (mistake_ == "merit bias") std::ranges::fill(loaded.bias, 0);
    if (mistake_ == "expert scales") std::ranges::fill(loaded.scales, 1);
    return inner->load_mixture(loaded, up, down, max_rows);
  }
  Convolution load_convolution(const ConvolutionSpec& spec) override {
    ConvolutionSpec loaded = spec;
    if (mistake_ == "silu") loaded.has_silu = !spec.has_silu;
    return inner->load_convolution(loaded);
  }
  Scan load_scan(const ScanSpec& spec) override {
    ScanSpec loaded = spec;
    if (mistake_ == "decay") std::ranges::fill(loaded.rate, 0);
    if (mistake_ == "skip") std::ranges::fill(loaded.skip, 0);
    return inner->load_scan(loaded);
  }
  void load_adapter(int slot, const std::vector<LowRankUpdate>& updates) override {
    std::vector<LowRankUpdate> loaded = updates;
    if (mistake_ == "adapter scale") loaded.front().b.front().scale = 1;
    if (mistake_ == "adapter gate")
      std::erase_if(loaded.back().b, [](auto b) { return b.is_gate; });
    inner->load_adapter(mistake_ == "adapter slot" ? 1 - slot : slot, loaded);
  }
  void upload(const Batch& batch) override {
    Batch loaded = batch;
    std::vector snapshots(batch.snapshots.begin(), batch.snapshots.end());
    if (mistake_ == "early snapshot") std::ranges::rotate(snapshots, snapshots.begin() + 1);
    loaded.snapshots = snapshots;
    GraphDevice::upload(loaded);
  }
  void combine(Buffer into, Buffer other, const Combination& how, int rows) override {
    GraphDevice::combine(into, other, {how.kind, mistake_ == "combine" ? 0 : how.first_column},
                         rows);
  }
  void store_latents(Buffer queries, Buffer latents, Norm norm, Rope rope, int layer,
                     int rows) override {
    if (mistake_ != "latents")
      GraphDevice::store_latents(queries, latents, norm, rope, layer, rows);
  }
  void embed(Matrix tokens, std::optional<Matrix> positions, Buffer out, int rows) override {
    GraphDevice::embed(tokens, mistake_ == "embed" ? std::nullopt : positions, out, rows);
  }
  void all_reduce(Buffer /*buffer*/, int /*rows*/) override {
    if (mistake_ == "all_reduce") throw std::runtime_error("no communicator");
  }
  void rope_and_store(Buffer qkv, std::optional<HeadNorms> norms, std::optional<Rope> rope,
                      int layer, int rows) override {
    if (mistake_ == "head norms") std::swap(norms->query, *norms->key);
    if (mistake_ == "value norm" && norms) norms->value.reset();
    GraphDevice::rope_and_store(qkv, norms, mistake_ == "rope_and_store" ? std::nullopt : rope,
                                layer, rows);
  }
  void attend(Buffer qkv, int layer, const AttentionOptions& options, Buffer out,
              int rows) override {
    const bool spoiled = mistake_ == (rows > 2 ? "attend (prefill)" : "attend (decode)");
    AttentionOptions used = options;
    if (spoiled) used.window = 512;
    if (mistake_ == "sinks") used.sinks.reset();
    GraphDevice::attend(qkv, layer, used, out, rows);
  }
  void replay(Graph graph) override {
    if (mistake_ != "replay") GraphDevice::replay(graph);
  }
  void copy_blocks(std::span<const BlockCopy> copies) override {
    inner->copy_blocks(copies.subspan(mistake_ == "copy_blocks" ? 1 : 0));
  }
  void gather(Buffer in, std::span<const std::int32_t> rows, Buffer out) override {
    std::vector<std::int32_t> picked(rows.begin(), rows.end());
    if (mistake_ == "gather") std::ranges::sort(picked);
    inner->gather(in, picked, out);
  }
  void sample(Buffer logits, const SampleJob& job, std::span<DrawnToken> results) override {
    SampleJob run = job;
    std::vector<SampleTask> tasks(job.tasks.begin(), job.tasks.end());
    for (SampleTask& task : tasks) task.top_p = mistake_ == "sample" ? 1 : task.top_p;
    run.tasks = tasks;
    GraphDevice::sample(logits, run, results);
  }

 private:
  std::string mistake_;
};

TEST_CASE("a device with one op spoiled is refused by that op's name") {
  const std::string op = GENERATE("embed", "all_reduce", "add_norm", "normalize", "combine",
                                  "linear", "gather", "rope_and_store", "attend (prefill)",
                                  "attend (decode)", "copy_blocks", "replay", "sample");
  const auto check = [&] {
    SpoiledDevice device(op);
    check_device(device, *exact_cpu(), TinyModel("llama").config, DType::bf16);
  };
  CHECK_THROWS_AS(check(), SetupError);
  CHECK_THROWS_WITH(check(), contains("check of " + op + ":"));
}

TEST_CASE("a device that misapplies adapters is refused only if it is to serve them") {
  const auto check = [](const std::string& mistake, bool tries_adapters) {
    SpoiledDevice device(mistake);
    check_device(device, *exact_cpu(), TinyModel("llama").config, DType::bf16, tries_adapters);
  };
  CHECK_NOTHROW(check("none", true));
  CHECK_NOTHROW(check("adapter slot", false));
  for (const std::string mistake : {"adapter scale", "adapter gate", "adapter slot"})
    CHECK_THROWS_WITH(check(mistake, true), contains("check of linear (adapters):"));
}

TEST_CASE("the check allows for an fp8 cache's rounding, and still finds a mistake in reading it") {
  const auto check = [](const std::string& mistake) {
    SpoiledDevice device(mistake, make_cpu_device({.threads = 1, .kv_dtype = DType::fp8}));
    check_device(device, *exact_cpu(), TinyModel("llama").config, DType::bf16);
  };
  CHECK_NOTHROW(check("none"));
  for (const std::string op : {"attend (prefill)", "attend (decode)", "copy_blocks", "replay"})
    CHECK_THROWS_WITH(check(op), contains("check of " + op + ":"));
}

TEST_CASE("a device that lacks what one family needs is refused for that family") {
  const auto row = GENERATE(table<std::string, std::string, std::string>({
      {"gemma3_text", "embedding scale", "embed"},
      {"gemma3_text", "delta norm", "add_norm"},
      {"qwen3", "head norms", "rope_and_store"},
      {"qwen2", "rope scale", "rope_and_store"},
      {"opt", "relu", "linear"},
      {"ministral3", "query growth", "rope_and_store"},
      {"gemma4_text", "residual scale", "add_norm"},
      {"gemma4_text", "cap", "linear (logits)"},
      {"gemma4_text", "value norm", "attend (prefill)"},
      {"gemma4_moe_text", "expert scales", "mix_experts"},
      {"gpt_oss", "sinks", "attend (prefill)"},
      {"gpt_oss", "expert bias", "mix_experts"},
      {"gpt_oss", "clamp", "mix_experts"},
      {"mixtral", "renormalizing", "mix_experts"},
      {"deepseek_v3", "groups", "mix_experts"},
      {"deepseek_v3", "merit bias", "mix_experts"},
      {"deepseek_v3", "latents", "store_latents"},
      {"deepseek_v3", "head matrix", "linear_by_head"},
      {"lfm2", "silu", "convolve"},
      {"lfm2", "early snapshot", "convolve (snapshot)"},
      {"qwen3_5_text", "decay", "scan"},
      {"nemotron_h", "skip", "scan"},
  }));
  CAPTURE(std::get<1>(row));
  SpoiledDevice device(std::get<1>(row));
  CHECK_THROWS_WITH(
      check_device(device, *exact_cpu(), TinyModel(std::get<0>(row)).config, DType::bf16),
      contains("check of " + std::get<2>(row) + ":"));
}

}  // namespace
}  // namespace troupe::test
