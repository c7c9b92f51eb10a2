// Usage: int8_quality MODEL TEXT_FILE...
// Compares int8's next-token distributions with float32's, over the whole vocabulary: first as
// this CPU runs it, and then as one without VNNI does.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "core/error.hpp"
#include "cpu/cpu_device.hpp"
#include "model/checkpoint/text_file.hpp"
#include "model/hub/hub.hpp"
#include "model/layers/cache_plan.hpp"
#include "model/layers/transformer.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

constexpr int window_tokens = 512;
constexpr int max_windows = 4;

/// Runs one window at a time, in a cache of one row of blocks.
class Reader {
 public:
  Reader(const ModelFolder& folder, const ModelConfig& config, const CpuOptions& options)
      : device_(make_cpu_device(options)),
        cache_(plan_cache(config, {}, {window_tokens, window_tokens, options.kv_dtype})),
        table_(cache_.shape.table.size(1)),
        transformer_(*device_, config, *open_safetensors(folder, std::nullopt),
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
  double int8_loss = 0;

  void add(std::span<const float> exact, std::span<const float> int8, TokenId next) {
    const double exact_total = log_sum_exp(exact);
    const double int8_total = log_sum_exp(int8);
    for (std::size_t token = 0; token < exact.size(); ++token) {
      const double logprob = exact[token] - exact_total;
      divergence += std::exp(logprob) * (logprob - (int8[token] - int8_total));
    }
    exact_loss += exact_total - exact[next];
    int8_loss += int8_total - int8[next];
    ++tokens;
  }
};

Totals compare(Reader& exact, Reader& int8, std::span<const TokenId> text) {
  if (text.size() <= window_tokens)
    throw SetupError(fmt::format("a text needs over {} tokens", window_tokens));
  Totals totals;
  for (int window = 0; window < max_windows && text.size() > window_tokens; ++window) {
    const std::vector<float> expected = exact.logits(text.first(window_tokens));
    const std::vector<float> found = int8.logits(text.first(window_tokens));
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
  Reader exact(folder, config, {.kv_dtype = DType::f32});
  for (const bool narrow : {true, false}) {
    Reader int8(folder, config, {.int8 = true, .narrow_products = narrow});
    fmt::print("{}\n", int8.description());
    for (const char* file : files) {
      const Totals totals = compare(exact, int8, tokenizer.encode(read_text_file(file)));
      fmt::print(
          "{}: {} tokens, mean KL divergence {:.5f}, perplexity {:.3f} in float32 and {:.3f} in "
          "int8\n",
          file, totals.tokens, totals.divergence / totals.tokens,
          std::exp(totals.exact_loss / totals.tokens), std::exp(totals.int8_loss / totals.tokens));
    }
  }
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
