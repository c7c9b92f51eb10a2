// Usage: int8_quality MODEL TEXT_FILE...
// Compares next-token distributions with float32's, over the whole vocabulary: of int8 as this CPU
// runs it, of int8 as one without VNNI does, of int4, and of weights rounded by GGUF's Q4_0 rule.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "core/error.hpp"
#include "cpu/cpu_device.hpp"
#include "model/checkpoint/text_file.hpp"
#include "model/device/convert.hpp"
#include "model/hub/hub.hpp"
#include "model/layers/cache_plan.hpp"
#include "model/layers/transformer.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

constexpr int window_tokens = 512;
constexpr int max_windows = 4;

/// The value of each weight in GGUF's Q4_0: a run's largest is -8 steps, and a step is a float16.
void round_as_q4_0(std::span<float> run) {
  const float step = std::ranges::max(run, {}, [](float weight) { return std::abs(weight); }) / -8;
  if (step == 0) return;
  std::byte half[2];
  float stored = 0;
  narrow({&step, 1}, DType::f16, half);
  widen(half, DType::f16, {&stored, 1});
  for (float& weight : run)
    weight = stored * (std::min(15.0F, std::floor(weight / step + 8.5F)) - 8);
}

/// Q4_0 at its best: it leaves the embeddings and the head as they are, and runs in float32.
class Q4Weights final : public Weights {
 public:
  Q4Weights(const Weights& floats, const ModelConfig& config) : floats_(floats), config_(config) {}

  bool contains(const std::string& name) const override { return floats_.contains(name); }
  std::optional<TensorShape> shape_of(const std::string& name) const override {
    return floats_.shape_of(name);
  }
  std::vector<float> floats(const std::string& name, const TensorShape& shape) const override {
    return floats_.floats(name, shape);
  }

  Tensor matrix_at(const std::string& name, const TensorShape& shape, int index) const override {
    Tensor stored = floats_.matrix_at(name, shape, index);
    const bool is_in_layer = name.find_first_of("0123456789") != std::string::npos;
    if (!is_in_layer) return stored;
    const TensorView view = config_.names.transposed ? stored.view.transposed() : stored.view;
    const auto values = std::make_shared<std::vector<float>>(view.rows * view.cols);
    for (std::int64_t row = 0; row < view.rows; ++row) {
      const std::span<float> weights = std::span(*values).subspan(row * view.cols, view.cols);
      widen_row(view, row, weights);
      for (std::int64_t at = 0; at < view.cols; at += 32)
        round_as_q4_0(weights.subspan(at, std::min<std::int64_t>(32, view.cols - at)));
    }
    const TensorView rounded = view_of(*values, view.cols);
    return {config_.names.transposed ? rounded.transposed() : rounded, values};
  }

 private:
  const Weights& floats_;
  const ModelConfig& config_;
};

/// Runs one window at a time, in a cache of one row of blocks.
class Reader {
 public:
  Reader(const Weights& weights, const ModelConfig& config, const CpuOptions& options)
      : device_(make_cpu_device(options)),
        cache_(plan_cache(config, {}, {window_tokens, window_tokens, options.kv_dtype})),
        table_(cache_.shape.table.size(1)),
        transformer_(*device_, config, weights,
                     {{}, window_tokens, window_tokens, window_tokens, cache_.slots}) {
    std::iota(table_.begin(), table_.end(), 0);
    device_->reserve(cache_.shape, {cache_.shape.table.size(1), window_tokens, 1, window_tokens});
  }

  std::string description() const { return device_->description(); }

  /// [window_tokens, vocabulary]
  std::vector<float> logits(std::span<const TokenId> window) {
    std::vector<std::int32_t> rows(window_tokens);
    std::iota(rows.begin(), rows.end(), 0);
    device_->upload({window, rows, std::vector<Segment>{{0, window_tokens}}, table_});
    transformer_.forward(window_tokens);
    return device_->read(transformer_.logits(rows), window_tokens);
  }

 private:
  std::unique_ptr<Device> device_;
  CachePlan cache_;
  std::vector<BlockId> table_;
  Transformer transformer_;
};

double log_sum_exp(std::span<const float> logits) {
  const double greatest = std::ranges::max(logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - greatest);
  return greatest + std::log(sum);
}

struct Totals {
  int tokens = 0;
  double divergence = 0;
  double exact_loss = 0;
  double rounded_loss = 0;

  void add(std::span<const float> exact, std::span<const float> rounded, TokenId next) {
    const double exact_total = log_sum_exp(exact);
    const double rounded_total = log_sum_exp(rounded);
    for (std::size_t token = 0; token < exact.size(); ++token) {
      const double logprob = exact[token] - exact_total;
      divergence += std::exp(logprob) * (logprob - (rounded[token] - rounded_total));
    }
    exact_loss += exact_total - exact[next];
    rounded_loss += rounded_total - rounded[next];
    ++tokens;
  }
};

Totals compare(Reader& exact, Reader& rounded, std::span<const TokenId> text) {
  if (text.size() <= window_tokens)
    throw SetupError(fmt::format("a text needs over {} tokens", window_tokens));
  Totals totals;
  for (int window = 0; window < max_windows && text.size() > window_tokens; ++window) {
    const std::vector<float> expected = exact.logits(text.first(window_tokens));
    const std::vector<float> found = rounded.logits(text.first(window_tokens));
    const std::size_t width = expected.size() / window_tokens;
    for (int row = 0; row < window_tokens; ++row) {
      totals.add({&expected[row * width], width}, {&found[row * width], width}, text[row + 1]);
    }
    text = text.subspan(window_tokens);
  }
  return totals;
}

void run(const char* model, std::span<char*> files) {
  const ModelFolder folder = locate_model(model, {});
  const ModelConfig config = parse_model_config(folder.read("config.json"));
  const Tokenizer tokenizer(folder.read("tokenizer.json"));
  const std::unique_ptr<Weights> weights = open_safetensors(folder, std::nullopt);
  Reader exact(*weights, config, {.kv_dtype = DType::f32});
  const auto measure = [&](std::string_view name, const Weights& from, const CpuOptions& options) {
    Reader rounded(from, config, options);
    fmt::print("{} on {}\n", name, rounded.description());
    for (const char* file : files) {
      const Totals totals = compare(exact, rounded, tokenizer.encode(read_text_file(file)));
      fmt::print(
          "{}: {} tokens, mean KL divergence {:.5f}, perplexity {:.3f} in float32 and {:.3f} in "
          "{}\n",
          file, totals.tokens, totals.divergence / totals.tokens,
          std::exp(totals.exact_loss / totals.tokens),
          std::exp(totals.rounded_loss / totals.tokens), name);
    }
  };
  for (const bool narrow : {true, false})
    measure("int8", *weights, {.int8 = true, .narrow_products = narrow});
  measure("int4", *weights, {.int4 = true, .byte_activations = true});
  measure("Q4_0", Q4Weights(*weights, config), {.kv_dtype = DType::f32});
}

}  // namespace
}  // namespace troupe

int main(int argc, char** argv) try {
  if (argc < 3) throw troupe::SetupError("usage: int8_quality MODEL TEXT_FILE...");
  troupe::run(argv[1], std::span(argv, argc).subspan(2));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
