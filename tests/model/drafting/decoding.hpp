// Decodes up to three choices side by side, taking every draft that is offered.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "tests/model/tiny_model.hpp"

namespace troupe::test {

inline RunnerOptions drafting_options(std::shared_ptr<const DrafterSource> drafter) {
  RunnerOptions options = tiny_options();
  options.num_blocks.reset();
  options.kv_bytes = 16 << 20;
  options.drafter = std::move(drafter);
  return options;
}

inline SlotStart start_for(int slot, const SamplingRules& rules, std::span<const TokenId> prompt,
                           int max_tokens, std::uint64_t seed = 0) {
  SlotStart start = start_of(Slot{slot}, rules, prompt, seed);
  start.max_tokens = max_tokens;
  return start;
}

struct Decoded {
  std::vector<TokenId> tokens;
  std::vector<std::optional<Logprobs>> logprobs;
  std::vector<std::vector<float>> offers;  ///< After each step.
  int num_drafted = 0;
  int num_accepted = 0;
};

class Decoding {
 public:
  static constexpr int max_drafts = 7;

  /// The slots are 0, 1 and so on. Each prompt is computed in two chunks.
  Decoding(ModelRunner& runner, std::vector<SlotStart> starts)
      : runner_(runner), starts_(std::move(starts)), decoded_(starts_.size()) {
    StepPlan first{.starts = starts_};
    StepPlan second;
    for (const SlotStart& start : starts_) {
      const std::span<const TokenId> prompt = *start.prompt;
      const int half = static_cast<int>(prompt.size()) / 2;
      const int row = add_segment(first, prompt.first(half), 0, blocks_of(start.slot));
      first.sequels.push_back({row, prompt[half]});
      second.draws.push_back(
          {add_segment(second, prompt.subspan(half), half, blocks_of(start.slot)), start.slot});
    }
    run(runner_, first);
    apply(second);
  }

  const std::vector<Decoded>& so_far() const { return decoded_; }

  /// Returns false once all have ended.
  bool step() {
    StepPlan plan{.restores = std::exchange(restores_, {})};
    for (std::size_t i = 0; i < starts_.size(); ++i) {
      if (!has_ended(i)) add_run(plan, i);
    }
    if (!plan.draws.empty()) apply(plan);
    return !plan.draws.empty();
  }

  std::vector<Decoded> finish() {
    while (step()) continue;
    return decoded_;
  }

 private:
  static std::vector<BlockId> blocks_of(Slot slot) {
    return blocks_from(8 * static_cast<int>(slot));
  }
  static BlockId snapshot_of(Slot slot, int depth) { return 24 + blocks_of(slot)[depth]; }

  bool has_ended(std::size_t i) const {
    const std::vector<TokenId>& tokens = decoded_[i].tokens;
    return std::ssize(tokens) >= starts_[i].max_tokens ||
           std::ranges::binary_search(starts_[i].rules->end_tokens, tokens.back());
  }

  void add_run(StepPlan& plan, std::size_t i) const {
    const Decoded& own = decoded_[i];
    const Slot slot = starts_[i].slot;
    const int count = std::min(static_cast<int>(own.offers.back().size()), max_drafts);
    std::vector<TokenId> inputs(1 + count);
    inputs[0] = own.tokens.back();
    const auto position = static_cast<int>(starts_[i].prompt->size() + own.tokens.size()) - 1;
    const int row = add_segment(plan, inputs, position, blocks_of(slot)) - count;
    plan.draws.push_back({row, slot, count});
    if (table_shape(runner_.cache_groups()).state_width == 0) return;
    for (int at = 0; at < count; ++at) plan.snapshots.push_back({row + at, snapshot_of(slot, at)});
  }

  void apply(const StepPlan& plan) {
    const StepResult result = run(runner_, plan);
    auto drawn = result.drawn.begin();
    for (std::size_t i = 0; i < plan.draws.size(); ++i) {
      const Draw& draw = plan.draws[i];
      Decoded& own = decoded_[static_cast<int>(draw.slot)];
      const int length = result.run_lengths.empty() ? 1 : result.run_lengths.at(i);
      for (int at = 0; at < length; ++at, ++drawn) {
        own.tokens.push_back(drawn->token);
        own.logprobs.push_back(drawn->logprobs);
      }
      own.num_drafted += draw.num_drafts;
      own.num_accepted += length - 1;
      if (length <= draw.num_drafts)
        restores_.push_back({snapshot_of(draw.slot, length - 1), blocks_of(draw.slot)[0]});
      const auto offer = std::ranges::find(result.proposals, draw.slot, &Proposal::slot);
      own.offers.push_back(offer == result.proposals.end() ? std::vector<float>() : offer->chances);
    }
    TROUPE_CHECK(drawn == result.drawn.end());
  }

  ModelRunner& runner_;
  std::vector<SlotStart> starts_;
  std::vector<Decoded> decoded_;
  std::vector<BlockCopy> restores_;
};

inline std::vector<Decoded> decode(const TinyModel& model, const std::vector<SlotStart>& starts,
                                   std::shared_ptr<const DrafterSource> drafter = nullptr,
                                   std::unique_ptr<Device> device = exact_cpu()) {
  ModelRunner runner = model.runner(std::move(device), drafting_options(std::move(drafter)));
  return Decoding(runner, starts).finish();
}

/// Three choices with every kind of rule that depends on the tokens so far.
inline std::vector<SlotStart> demanding_starts(const TinyModel& model) {
  const SamplingRules penalized{.top_p = 0.95F,
                                .repetition_penalty = 1.3F,
                                .presence_penalty = 0.5F,
                                .frequency_penalty = 0.5F,
                                .logit_bias = {{2, 30}, {7, 2}},
                                .end_tokens = {2},
                                .min_tokens = 33,
                                .logprobs = 3,
                                .logprobs_mode = LogprobsMode::processed_logprobs};
  const SamplingRules narrow{.temperature = 50,
                             .min_p = 0.01F,
                             .allowed_tokens = {4, 5, 6},
                             .logprobs = 2,
                             .bad_words = {{4, 4}, {5, 6, 5}},
                             .thinking_budget = ThinkingBudget{3, {6, 6}, {8, 9}}};
  return {start_for(0, penalized, model.prompt(9), 50, 1),
          start_for(1, narrow, model.prompt(20), 45, 2),
          start_for(2, {.temperature = 0, .logprobs = 0}, model.prompt(14), 30)};
}

}  // namespace troupe::test
