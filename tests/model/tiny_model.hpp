// The tiny checkpoints with their reference results, and step plans to run them with.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "cpu/cpu_device.hpp"
#include "model/runner/model_runner.hpp"
#include "tests/model/widened_plan.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {

/// Float32 sums in another order.
inline constexpr double float32_tolerance = 1e-4;

inline const std::vector<std::string> tiny_models{"deepseek_v3",
                                                  "deepseek_v3_direct_q",
                                                  "deepseek_v3_hub",
                                                  "deepseek_v3_padded",
                                                  "gemma3",
                                                  "gemma3_text",
                                                  "gemma4",
                                                  "gemma4_e",
                                                  "gemma4_e_hub",
                                                  "gemma4_e_text",
                                                  "gemma4_moe",
                                                  "gemma4_moe_text",
                                                  "gemma4_text",
                                                  "gemma4_unified",
                                                  "glm4_moe_lite",
                                                  "glm4_moe_lite_hub",
                                                  "gpt2",
                                                  "gpt2_bare",
                                                  "gpt_oss",
                                                  "idefics3",
                                                  "kimi_k25",
                                                  "kimi_k25_hub",
                                                  "lfm2",
                                                  "lfm2_moe",
                                                  "llama",
                                                  "llama_biased",
                                                  "ministral",
                                                  "ministral3",
                                                  "mistral",
                                                  "mistral3",
                                                  "mistral3_ministral3",
                                                  "mistral3_nested",
                                                  "mixtral",
                                                  "mixtral_stacked",
                                                  "nemotron_h",
                                                  "nemotron_h_hub",
                                                  "nemotron_h_latent",
                                                  "nemotron_h_stacked",
                                                  "opt",
                                                  "opt_bare",
                                                  "phi3",
                                                  "phi3_long",
                                                  "qwen2",
                                                  "qwen2_5_vl",
                                                  "qwen2_5_vl_nested",
                                                  "qwen3",
                                                  "qwen3_5",
                                                  "qwen3_5_hub",
                                                  "qwen3_5_moe",
                                                  "qwen3_5_moe_hub",
                                                  "qwen3_5_moe_text",
                                                  "qwen3_5_text",
                                                  "qwen3_moe",
                                                  "qwen3_moe_stacked",
                                                  "qwen3_moe_unnormed",
                                                  "qwen3_next",
                                                  "qwen3_next_hub",
                                                  "qwen3_vl",
                                                  "qwen3_vl_moe",
                                                  "qwen3_vl_moe_hub"};

inline std::unique_ptr<Device> exact_cpu() {
  return make_cpu_device({.threads = 1, .kv_dtype = DType::f32});
}

inline RunnerOptions tiny_options() {
  return {.block_size = block_size,
          .max_rows = 128,
          .max_slots = 6,
          .max_positions = 128,
          .num_tokens = 1000,
          .num_blocks = plan_blocks};
}

/// Runs a plan that has one block for each run of positions, whatever the runner's cache is like.
inline StepResult run(ModelRunner& runner, const StepPlan& plan) {
  return runner.run(PlanWidener(runner.cache_groups())(plan));
}

inline std::vector<BlockId> blocks_from(BlockId first) {
  std::vector<BlockId> blocks(8);
  std::iota(blocks.begin(), blocks.end(), first);
  return blocks;
}

/// Returns the segment's last row.
inline int add_segment(StepPlan& plan, std::span<const TokenId> tokens, int first_position,
                       std::span<const BlockId> blocks) {
  const auto rows = static_cast<int>(tokens.size());
  plan.segments.push_back({static_cast<int>(plan.tokens.size()), rows, first_position,
                           static_cast<int>(plan.block_tables.size())});
  plan.tokens.insert(plan.tokens.end(), tokens.begin(), tokens.end());
  const auto used = blocks.first((first_position + rows - 1) / block_size + 1);
  plan.block_tables.insert(plan.block_tables.end(), used.begin(), used.end());
  return static_cast<int>(plan.tokens.size()) - 1;
}

/// Feeds the token last drawn in `slot`, and draws the next.
inline void add_decode(StepPlan& plan, Slot slot, int position, std::span<const BlockId> blocks) {
  const int row = add_segment(plan, std::vector<TokenId>{-1}, position, blocks);
  plan.pending_inputs.push_back({row, slot});
  plan.draws.push_back({row, slot});
}

inline SlotStart start_of(Slot slot, const SamplingRules& rules, std::span<const TokenId> prompt,
                          std::uint64_t seed = 0) {
  return {slot, std::make_shared<SamplingRules>(rules), seed,
          std::make_shared<std::vector<TokenId>>(prompt.begin(), prompt.end())};
}

/// Seats a choice, computes its prompt and output so far, and draws its next token.
inline void add_start(StepPlan& plan, const SlotStart& start, std::span<const BlockId> blocks) {
  std::vector<TokenId> tokens = *start.prompt;
  tokens.insert(tokens.end(), start.output.begin(), start.output.end());
  plan.starts.push_back(start);
  plan.draws.push_back({add_segment(plan, tokens, 0, blocks), start.slot});
}

struct TinyModel {
  explicit TinyModel(const std::string& name, std::optional<DType> dtype = std::nullopt)
      : folder(fixture("models/" + name)),
        config(parse_model_config(folder.read("config.json"))),
        weights(open_safetensors(folder, dtype)) {
    const boost::json::value expected = parse_json(folder.read("expected.json"));
    for (const auto& x : expected.at("tokens").as_array()) tokens.push_back(x.to_number<int>());
    for (const auto& x : expected.at("logprobs").as_array()) logprobs.push_back(x.as_double());
    for (const auto& x : expected.at("likeliest").as_array())
      likeliest.push_back(x.to_number<int>());
  }

  ModelRunner runner(std::unique_ptr<Device> device = exact_cpu(),
                     RunnerOptions options = tiny_options()) const {
    if (options.num_blocks == plan_blocks) {
      const CacheOptions cache{options.block_size, options.max_positions, device->kv_dtype()};
      options.num_blocks =
          PlanWidener(plan_cache(config, options.shard, cache).groups).rows_needed();
    }
    return {std::move(device), config, *weights, options};
  }

  std::span<const TokenId> prompt(int length) const { return std::span(tokens).first(length); }

  /// Feeds `count` of the tokens from `first` on, and scores the one after each.
  void add_scores(StepPlan& plan, int first, int count, std::span<const BlockId> blocks) const {
    const auto first_row = static_cast<int>(plan.tokens.size());
    add_segment(plan, std::span(tokens).subspan(first, count), first, blocks);
    for (int i = 0; i < count; ++i)
      plan.scores.push_back({first_row + i, tokens[first + i + 1], 1});
  }

  StepPlan scoring_plan() const {
    StepPlan plan;
    add_scores(plan, 0, static_cast<int>(logprobs.size()), blocks_from(0));
    return plan;
  }

  std::vector<Logprobs> score(std::unique_ptr<Device> device = exact_cpu(),
                              const RunnerOptions& options = tiny_options()) const {
    ModelRunner fresh = runner(std::move(device), options);
    return run(fresh, scoring_plan()).scored;
  }

  /// Loads the weights alone.
  TransformerWeights load_onto(Device& device) const {
    const CachePlan cache = plan_cache(config, {}, {block_size, 128, device.kv_dtype()});
    return load_transformer_weights(device, config, *weights, {{}, 128, 64, 128, cache.slots});
  }

  double median_error(const std::vector<Logprobs>& scored) const {
    std::vector<double> errors(logprobs.size());
    for (std::size_t i = 0; i < errors.size(); ++i)
      errors[i] = std::abs(scored.at(i).chosen.logprob - logprobs[i]);
    std::ranges::sort(errors);
    return errors[errors.size() / 2];
  }

  double max_error(const std::vector<Logprobs>& scored) const {
    TROUPE_CHECK(scored.size() == logprobs.size());
    double error = 0;
    for (std::size_t i = 0; i < scored.size(); ++i) {
      TROUPE_CHECK(std::isfinite(scored[i].chosen.logprob));
      error = std::max(error, std::abs(scored[i].chosen.logprob - logprobs[i]));
    }
    return error;
  }

  ModelFolder folder;
  ModelConfig config;
  std::unique_ptr<Weights> weights;
  std::vector<TokenId> tokens;
  std::vector<double> logprobs;    ///< Of each token but the first.
  std::vector<TokenId> likeliest;  ///< After each token.
};

}  // namespace troupe::test
