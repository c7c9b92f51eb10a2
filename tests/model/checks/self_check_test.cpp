#include "model/checks/self_check.hpp"

#include "core/error.hpp"
#include "tests/model/test_devices.hpp"
#include "tests/model/tiny_model.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

/// Makes one plausible mistake, which is named after the op or the feature that it is in.
class SpoiledDevice : public GraphDevice {
 public:
  explicit SpoiledDevice(std::string mistake)
      : GraphDevice(exact_cpu()), mistake_(std::move(mistake)) {}

  Norm load_norm(const NormSpec& spec) override {
    NormSpec loaded = spec;
    if (mistake_ == "add_norm") loaded.kind = NormKind::layer;
    if (mistake_ == "delta norm") loaded.delta_weight.clear();
    return inner->load_norm(loaded);
  }
  Rope load_rope(const RopeSpec& spec) override {
    RopeSpec loaded = spec;
    if (mistake_ == "rope scale") loaded.scale = 1;
    return inner->load_rope(loaded);
  }
  Matrix load_matrix(const MatrixSpec& spec) override {
    MatrixSpec loaded = spec;
    if (mistake_ == "linear" && spec.gate) std::swap(*loaded.gate, loaded.parts.front());
    if (mistake_ == "embedding scale") loaded.embedding_scale = 1;
    if (mistake_ == "relu") loaded.activation = Activation::none;
    return inner->load_matrix(loaded);
  }
  void embed(Matrix tokens, std::optional<Matrix> positions, Buffer out, int rows) override {
    GraphDevice::embed(tokens, mistake_ == "embed" ? std::nullopt : positions, out, rows);
  }
  void all_reduce(Buffer /*buffer*/, int /*rows*/) override {
    if (mistake_ == "all_reduce") throw std::runtime_error("no communicator");
  }
  void rope_and_store(Buffer qkv, std::optional<HeadNorms> norms, std::optional<Rope> rope,
                      int layer, int rows) override {
    if (mistake_ == "head norms") std::swap(norms->query, norms->key);
    GraphDevice::rope_and_store(qkv, norms, mistake_ == "rope_and_store" ? std::nullopt : rope,
                                layer, rows);
  }
  void attend(Buffer qkv, int layer, const AttentionOptions& options, Buffer out,
              int rows) override {
    const bool spoiled = mistake_ == (rows > 2 ? "attend (prefill)" : "attend (decode)");
    GraphDevice::attend(qkv, layer, {options.scale, spoiled ? 512 : options.window}, out, rows);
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
  const std::string op =
      GENERATE("embed", "all_reduce", "add_norm", "linear", "gather", "rope_and_store",
               "attend (prefill)", "attend (decode)", "copy_blocks", "replay", "sample");
  const auto check = [&] {
    SpoiledDevice device(op);
    check_device(device, *exact_cpu(), TinyModel("llama").config, DType::bf16);
  };
  CHECK_THROWS_AS(check(), SetupError);
  CHECK_THROWS_WITH(check(), contains("check of " + op + ":"));
}

TEST_CASE("a device that lacks what one family needs is refused for that family") {
  const auto row = GENERATE(table<std::string, std::string, std::string>({
      {"gemma3_text", "embedding scale", "embed"},
      {"gemma3_text", "delta norm", "add_norm"},
      {"qwen3", "head norms", "rope_and_store"},
      {"qwen2", "rope scale", "rope_and_store"},
      {"opt", "relu", "linear"},
  }));
  SpoiledDevice device(std::get<1>(row));
  CHECK_THROWS_WITH(
      check_device(device, *exact_cpu(), TinyModel(std::get<0>(row)).config, DType::bf16),
      contains("check of " + std::get<2>(row) + ":"));
}

}  // namespace
}  // namespace troupe::test
