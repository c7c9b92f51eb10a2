#include "tests/gpu/benchmark/op_cases.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <random>

#include <fmt/core.h>

#include "tests/support/random_codes.hpp"

namespace troupe::test {
namespace {

constexpr int table_rows = 256;

struct OpSizes {
  int hidden = 4096;
  int intermediate = 14336;
  int vocabulary = 128256;
  AttentionShape attention{32, 8, 128};
  int experts = 128;
  int top_k = 8;
  int expert_width = 2048;
  int expert_size = 768;
  std::vector<int> rows{2048, 256, 64, 16, 1};
  double uncached_bytes = 256e6;
};

OpSizes tiny_op_sizes() {
  return {32, 64, 100, {2, 1, 16}, 2, 1, 32, 32, {20, 1}, 0};
}

/// Repeats after a prime number of values, since drawing millions would take longer than the ops.
std::vector<float> filler(std::int64_t count, float bound, unsigned seed = 1) {
  constexpr std::int64_t period = 100003;
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> draw(-bound, bound);
  std::vector<float> values(count);
  for (std::int64_t at = 0; at < count; ++at)
    values[at] = at < period ? draw(random) : values[at - period];
  return values;
}

/// A matrix in bf16, or with one of `real_codecs`.
class FillerMatrix final : public CodedMatrix {
 public:
  FillerMatrix(const std::string& format, int outputs, int inputs)
      : CodedMatrix(format, format == "bf16" ? Codec{} : real_codec(format)),
        outputs_(outputs),
        inputs_(inputs) {
    if (format == "bf16") {
      floats_ = filler(std::int64_t{outputs} * inputs, 0.05F);
    } else {
      codes_.emplace(codec(), distinct_rows, inputs, 1);
    }
  }

  TensorView view() const {
    return codes_ ? view_of(*this, DType::bf16, outputs_, inputs_) : view_of(floats_, inputs_);
  }

  void read(std::int64_t row, std::int64_t first, std::int64_t count, CodedRow& to) const override {
    codes_->read(row % distinct_rows, first, count, to);
  }

 private:
  static constexpr int distinct_rows = 61;

  int outputs_;
  int inputs_;
  std::vector<float> floats_;
  std::optional<RandomCodes> codes_;
};

double bytes_per_weight(const std::string& format) {
  return format == "bf16" ? 2 : real_codec(format).bits / 8.0;
}

int copies_for(double bytes, const OpSizes& sizes) {
  return std::clamp(static_cast<int>(std::ceil(sizes.uncached_bytes / bytes)), 1, 16);
}

/// A step for each count of rows. `cost` gives its bytes and its flops.
template <class Cost>
std::vector<OpStep> steps_by_rows(const OpSizes& sizes, bool has_headlines, Cost cost) {
  std::vector<OpStep> steps;
  for (const int rows : sizes.rows) {
    const bool is_headline = has_headlines && (rows == 1 || rows == sizes.rows.front());
    const auto [bytes, flops] = cost(static_cast<double>(rows));
    steps.push_back(
        {Workload{fmt::format("{} rows", rows), is_headline}.add(1, 0, rows), bytes, flops});
  }
  return steps;
}

OpCase linear_case(const std::string& format, int outputs, int inputs, bool has_headlines,
                   const OpSizes& sizes) {
  const double weights = 1.0 * outputs * inputs;
  const double bytes = weights * bytes_per_weight(format);
  const int copies = copies_for(bytes, sizes);
  const auto load = [=](OpRig& rig) {
    const FillerMatrix source(format, outputs, inputs);
    std::vector<Matrix> matrices(copies);
    for (Matrix& matrix : matrices) matrix = rig.device.load_matrix({{source.view()}});
    const Buffer in = rig.input(inputs);
    const Buffer out = rig.device.allocate(rig.max_rows, outputs);
    return LoadedOp{
        [=, &rig](int copy, int rows) { rig.device.linear(in, matrices[copy], out, rows); }};
  };
  const auto cost = [&](double rows) {
    return std::pair(bytes + 2 * rows * (inputs + outputs), 2 * rows * weights);
  };
  return {fmt::format("linear, {}, {} by {}", format, outputs, inputs),
          {{"op", "linear"}, {"format", format}, {"outputs", outputs}, {"inputs", inputs}},
          steps_by_rows(sizes, has_headlines, cost),
          load,
          copies};
}

OpCase experts_case(const std::string& format, const OpSizes& sizes) {
  const int count = sizes.experts;
  const int width = sizes.expert_width;
  const double weights = 3.0 * width * sizes.expert_size;
  const double bytes = weights * bytes_per_weight(format);
  const int copies = copies_for(bytes * sizes.top_k, sizes);
  const auto load = [=](OpRig& rig) {
    Device& device = rig.device;
    const FillerMatrix up(format, sizes.expert_size, width);
    const FillerMatrix down(format, width, sizes.expert_size);
    const Stack ups = device.load_stack(count, [&](int) {
      return MatrixSpec{.parts = {up.view()}, .gate = up.view(), .activation = Activation::silu};
    });
    const Stack downs = device.load_stack(count, [&](int) { return MatrixSpec{{down.view()}}; });
    const Mixture mixture = device.load_mixture(
        {{count, sizes.top_k}, std::vector(count, 0.0F), std::vector(count, 1.0F)}, ups, downs,
        rig.max_rows);
    const Buffer in = rig.input(width);
    // In place of copies of the weights, other logits send a row to other experts.
    std::vector<Buffer> logits(copies);
    for (Buffer& each : logits) each = rig.input(count, Precision::float32);
    const Buffer out = device.allocate(rig.max_rows, width);
    return LoadedOp{[=, &device](int copy, int rows) {
      device.mix_experts(in, logits[copy], mixture, out, rows);
    }};
  };
  const auto cost = [&](double rows) {
    const double likely_picked = count * (1 - std::pow(1 - 1.0 * sizes.top_k / count, rows));
    return std::pair(bytes * likely_picked, 2 * rows * sizes.top_k * weights);
  };
  return {fmt::format("experts, {}", format),
          {{"op", "experts"}},
          steps_by_rows(sizes, format == "bf16", cost),
          load,
          copies};
}

OpCase norm_case(const OpSizes& sizes) {
  const int width = sizes.hidden;
  const auto load = [=](OpRig& rig) {
    const Norm norm = rig.device.load_norm({NormKind::rms, 1e-5F, filler(width, 1)});
    const Buffer residual = rig.input(width, Precision::float32);
    const Buffer delta = rig.input(width);
    return LoadedOp{
        [=, &rig](int, int rows) { rig.device.add_norm(residual, delta, norm, delta, rows); }};
  };
  const auto cost = [&](double rows) { return std::pair(12 * rows * width, 0.0); };
  return {
      "add_norm", {{"op", "add_norm"}, {"inputs", width}}, steps_by_rows(sizes, false, cost), load};
}

OpCase store_case(const OpSizes& sizes) {
  const AttentionShape shape = sizes.attention;
  const auto load = [=](OpRig& rig) {
    const Rope rope = rig.device.load_rope({filler(shape.head_size / 2, 1), rig.max_rows});
    const Buffer qkv = rig.input(shape.qkv_width());
    return LoadedOp{
        [=, &rig](int, int rows) { rig.device.rope_and_store(qkv, std::nullopt, rope, 0, rows); }};
  };
  const auto cost = [&](double rows) { return std::pair(4 * rows * shape.qkv_width(), 0.0); };
  return {.name = "rope_and_store",
          .spec = {{"op", "rope_and_store"}},
          .steps = steps_by_rows(sizes, false, cost),
          .load = load,
          .attention = shape};
}

OpCase sample_case(const std::string& name, const SampleTask& task, OpSizes sizes) {
  std::erase_if(sizes.rows, [](int rows) { return rows > 256; });
  const int width = sizes.vocabulary;
  const auto load = [=](OpRig& rig) {
    const Buffer logits = rig.input(width, Precision::float32);
    return LoadedOp{[=, &rig](int, int rows) {
      std::vector tasks(rows, task);
      for (int row = 0; row < rows; ++row) tasks[row].row = row;
      std::vector<DrawnToken> results(rows);
      rig.device.sample(logits, {.tasks = tasks, .num_tokens = width}, results);
      rig.device.synchronize();
    }};
  };
  const auto cost = [&](double rows) { return std::pair(4 * rows * width, 0.0); };
  return {.name = name,
          .spec = {{"op", "sample"}},
          .steps = steps_by_rows(sizes, false, cost),
          .load = load,
          .can_record = false};
}

OpCase attention_case(bool is_fp8, bool is_tiny, const OpSizes& sizes) {
  const AttentionShape shape = sizes.attention;
  const int layers = is_tiny ? 1 : 8;
  std::vector<OpStep> steps;
  for (Workload& work : list_workloads(is_tiny)) {
    if (work.cuts) continue;
    work.is_headline = false;  // The whole steps have these.
    steps.push_back({work, (is_fp8 ? 1.0 : 2.0) * shape.kv_width() * work.num_positions,
                     4.0 * shape.query_width() * work.pairs()});
  }
  steps.front().work.is_headline = !is_fp8;
  const auto load = [=](OpRig& rig) {
    const Buffer qkv = rig.input(shape.qkv_width());
    const Buffer out = rig.device.allocate(rig.max_rows, shape.query_width());
    const AttentionOptions options{.scale = 1 / std::sqrt(static_cast<float>(shape.head_size))};
    return LoadedOp{
        [=, &rig](int layer, int rows) { rig.device.attend(qkv, layer, options, out, rows); },
        [=, &rig](int rows) {
          for (int layer = 0; layer < layers; ++layer) {
            rig.device.rope_and_store(qkv, std::nullopt, std::nullopt, layer, rows);
          }
        }};
  };
  const char* format = is_fp8 ? "fp8" : "bf16";
  return {fmt::format("attention, {}", format),
          {{"op", "attention"},
           {"format", format},
           {"heads", shape.num_heads},
           {"kv_heads", shape.num_kv_heads},
           {"head_size", shape.head_size}},
          steps,
          load,
          layers,
          is_fp8,
          true,
          shape};
}

}  // namespace

Buffer OpRig::input(int width, Precision precision) {
  const std::vector<float> values = filler(std::int64_t{table_rows} * width, 1, inputs_.size());
  Input added{device.load_matrix({{view_of(values, width)}}),
              device.allocate(max_rows, width, Precision::float32)};
  added.narrow = added.wide;
  if (precision == Precision::usual) {
    added.narrowing =
        device.load_norm({.kind = NormKind::none, .weight = std::vector(width, 1.0F)});
    added.narrow = device.allocate(max_rows, width);
  }
  return inputs_.emplace_back(added).narrow;
}

void OpRig::feed(const Workload& work) {
  std::vector<TokenId> tokens(work.rows());
  for (int row = 0; row < work.rows(); ++row) tokens[row] = row % table_rows;
  device.upload({tokens, work.positions, work.segments, work.tables});
  for (const auto& [table, wide, narrowing, narrow] : inputs_) {
    device.embed(table, std::nullopt, wide, work.rows());
    if (narrowing) device.add_norm(wide, std::nullopt, *narrowing, narrow, work.rows());
  }
}

std::vector<OpCase> list_op_cases(bool is_tiny) {
  const OpSizes sizes = is_tiny ? tiny_op_sizes() : OpSizes{};
  std::vector<OpCase> cases;
  for (const std::string format :
       {"bf16", "int4 with zero points", "Q4_K", "MXFP4", "FP8 by row", "FP8 in blocks"}) {
    const bool has_headlines =
        format == "bf16" || format.starts_with("int4") || format == "FP8 by row";
    cases.push_back(linear_case(format, sizes.attention.qkv_width(), sizes.hidden, false, sizes));
    cases.push_back(linear_case(format, sizes.hidden, sizes.intermediate, has_headlines, sizes));
  }
  for (const char* format : {"bf16", "MXFP4", "FP8 in blocks"})
    cases.push_back(experts_case(format, sizes));
  for (const bool is_fp8 : {false, true}) cases.push_back(attention_case(is_fp8, is_tiny, sizes));
  cases.push_back(norm_case(sizes));
  cases.push_back(store_case(sizes));
  cases.push_back(sample_case("sample, greedy", {.temperature = 0}, sizes));
  cases.push_back(
      sample_case("sample, top-k and top-p", {.top_k = 50, .top_p = 0.9F, .uniform = 0.5F}, sizes));
  return cases;
}

}  // namespace troupe::test
