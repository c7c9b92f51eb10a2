// The tiny embedders and classifiers with their reference results, and a plan to run them with.
#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "model/pooling/pooling.hpp"
#include "model/runner/model_runner.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {

inline const std::vector<std::string> tiny_poolers{
    "bert",           "bert_classifier", "bert_masked",    "bert_tokens",      "qwen3_classifier",
    "qwen3_embedder", "qwen3_reranker",  "roberta_scorer", "xlm_roberta_dense"};

/// The fields are those of tests/fixtures/pooling/make.py.
struct PooledPrompt {
  std::vector<TokenId> tokens;
  int second_start = 0;
  std::vector<double> raw;
  std::vector<double> usual;
  std::vector<double> by_token;
};

struct TinyPooler {
  /// `name` may be a folder's whole path.
  explicit TinyPooler(const std::filesystem::path& name, const PoolerFlags& flags = {},
                      std::optional<DType> dtype = std::nullopt)
      : folder(fixture("pooling") / name),
        config(read_served_config(folder, folder.read("config.json"), flags)),
        weights(open_safetensors(folder, dtype)) {
    const boost::json::value expected = parse_json(folder.read("expected.json"));
    for (const boost::json::value& entry : expected.as_array()) {
      const auto numbers = [&](const char* key) {
        std::vector<double> values;
        if (const auto* list = entry.as_object().if_contains(key)) {
          for (const auto& value : list->as_array()) values.push_back(value.to_number<double>());
        }
        return values;
      };
      const std::vector<double> tokens = numbers("tokens");
      prompts.push_back({{tokens.begin(), tokens.end()},
                         entry.at("second_start").to_number<int>(),
                         numbers("raw"),
                         numbers("usual"),
                         numbers("by_token")});
    }
  }

  ModelRunner runner(std::unique_ptr<Device> device, Shard shard = {}) const {
    return {std::move(device), config, *weights,
            RunnerOptions{.max_rows = 256,
                          .max_slots = 8,
                          .max_positions = 150,
                          .num_tokens = 1000,
                          .num_blocks = 32,
                          .shard = shard}};
  }

  /// The model's usual task.
  Pooling pooling() const { return {config.pooler.value().tasks.front()}; }

  /// One step that reads them all.
  static StepPlan plan(std::span<const PooledPrompt> prompts, const Pooling& pooling) {
    StepPlan plan;
    for (const PooledPrompt& prompt : prompts) {
      const auto first = static_cast<int>(plan.tokens.size());
      const auto rows = static_cast<int>(prompt.tokens.size());
      plan.segments.push_back({.first_row = first,
                               .num_rows = rows,
                               .table_offset = static_cast<int>(plan.block_tables.size()),
                               .second_start = prompt.second_start});
      plan.tokens.insert(plan.tokens.end(), prompt.tokens.begin(), prompt.tokens.end());
      for (int row = 0; row < rows; row += RunnerOptions().block_size)
        plan.block_tables.push_back(static_cast<BlockId>(plan.block_tables.size()));
      plan.read_outs.push_back({first, rows, pooling});
    }
    return plan;
  }

  ModelFolder folder;
  ModelConfig config;
  std::unique_ptr<Weights> weights;
  std::vector<PooledPrompt> prompts;
};

inline double pooled_error(const std::shared_ptr<const Pooled>& actual,
                           std::span<const double> expected) {
  TROUPE_CHECK(actual != nullptr && actual->values.size() == expected.size());
  double error = 0;
  for (std::size_t at = 0; at < expected.size(); ++at) {
    TROUPE_CHECK(std::isfinite(actual->values[at]));
    error = std::max(error, std::abs(actual->values[at] - expected[at]));
  }
  return error;
}

}  // namespace troupe::test
