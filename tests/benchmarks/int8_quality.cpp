// Usage: int8_quality MODEL WAY[,WAY...] TEXT_FILE...
// Compares next-token distributions with float32's, over the whole vocabulary. A way is one of
// `ways` below, or a GGUF file of the same model.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <map>
#include <memory>
#include <numeric>
#include <span>
#include <sstream>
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

/// int8 is as this CPU runs it, and int8-wide as one without VNNI does.
const std::map<std::string, CpuOptions> ways{{"int8", {.int8 = true, .narrow_products = true}},
                                             {"int8-wide", {.int8 = true}},
                                             {"int4", {.int4 = true, .byte_activations = true}},
                                             {"float16-cache", {.kv_dtype = DType::f16}},
                                             {"fp8-cache", {.kv_dtype = DType::fp8}}};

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

/// A text's first windows, and float32's logits for each.
struct Passage {
  std::string file;
  std::vector<TokenId> tokens;
  std::vector<std::vector<float>> logits;
};

Passage read_passage(const char* file, const Tokenizer& tokenizer, Reader& exact) {
  Passage passage{file, tokenizer.encode(read_text_file(file))};
  if (passage.tokens.size() <= window_tokens)
    throw SetupError(fmt::format("a text needs over {} tokens", window_tokens));
  for (std::span<const TokenId> text = passage.tokens;
       passage.logits.size() < max_windows && text.size() > window_tokens;
       text = text.subspan(window_tokens)) {
    passage.logits.push_back(exact.logits(text.first(window_tokens)));
  }
  return passage;
}

Totals compare(const Passage& passage, Reader& rounded) {
  Totals totals;
  std::span<const TokenId> text = passage.tokens;
  for (const std::vector<float>& expected : passage.logits) {
    const std::vector<float> found = rounded.logits(text.first(window_tokens));
    const std::size_t width = expected.size() / window_tokens;
    for (int row = 0; row < window_tokens; ++row) {
      totals.add({&expected[row * width], width}, {&found[row * width], width}, text[row + 1]);
    }
    text = text.subspan(window_tokens);
  }
  return totals;
}

void measure(const std::string& way, const Weights& weights, const ModelConfig& config,
             const CpuOptions& options, std::span<const Passage> passages) {
  Reader rounded(weights, config, options);
  fmt::print("{} on {}\n", way, rounded.description());
  for (const Passage& passage : passages) {
    const Totals totals = compare(passage, rounded);
    fmt::print(
        "{}: {} tokens, mean KL divergence {:.6f}, perplexity {:.3f} against float32's {:.3f}\n",
        passage.file, totals.tokens, totals.divergence / totals.tokens,
        std::exp(totals.rounded_loss / totals.tokens), std::exp(totals.exact_loss / totals.tokens));
  }
  std::fflush(stdout);
}

void run(const char* model, const char* chosen, std::span<char*> files) {
  const ModelFolder folder = locate_model(model, {});
  const ModelConfig config = parse_model_config(folder.read("config.json"));
  const Tokenizer tokenizer(folder.read("tokenizer.json"));
  const std::unique_ptr<Weights> weights = open_safetensors(folder, std::nullopt);
  Reader exact(*weights, config, {.kv_dtype = DType::f32});
  std::vector<Passage> passages;
  for (const char* file : files) passages.push_back(read_passage(file, tokenizer, exact));
  std::istringstream list(chosen);
  for (std::string way; std::getline(list, way, ',');) {
    if (ways.contains(way)) {
      measure(way, *weights, config, ways.at(way), passages);
    } else if (way.ends_with(".gguf")) {
      const ModelFolder file = locate_model(way, {});
      measure(way, *file.packed()->open_weights(std::nullopt),
              parse_model_config(file.read("config.json")), {.byte_activations = true}, passages);
    } else {
      throw SetupError(fmt::format("{} is neither a GGUF file nor a way that is measured", way));
    }
  }
}

}  // namespace
}  // namespace troupe

int main(int argc, char** argv) try {
  if (argc < 4) throw troupe::SetupError("usage: int8_quality MODEL WAY[,WAY...] TEXT_FILE...");
  troupe::run(argv[1], argv[2], std::span(argv, argc).subspan(3));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
