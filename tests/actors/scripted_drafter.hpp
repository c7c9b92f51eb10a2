// A drafter that knows the scripted model, and is wrong where it is told to be.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "model/runner/drafter.hpp"
#include "tests/actors/scripted_device.hpp"

namespace troupe::test {

class ScriptedDrafter final : public Drafter {
 public:
  /// Unless `wrong_every` is 0, it guesses wrong at each position that is a multiple of it. It
  /// knows nothing of penalties or adapters, so with those it is mostly wrong.
  ScriptedDrafter(Script script, int wrong_every, int max_slots)
      : script_(std::move(script)), wrong_every_(wrong_every), choices_(max_slots) {}

  void seat(const SlotStart& start) override {
    Choice& choice = choice_in(start.slot);
    choice = {*start.prompt, static_cast<int>(start.prompt->size()), start.seed};
    choice.context.insert(choice.context.end(), start.output.begin(), start.output.end());
  }

  void draft(const StepPlan& plan, std::span<TokenId> tokens) override {
    for (const Draw& draw : plan.draws) {
      if (draw.num_drafts == 0) continue;
      Choice choice = choice_in(draw.slot);
      for (TokenId& token : tokens.subspan(draw.row + 1, draw.num_drafts)) {
        const int position = static_cast<int>(choice.context.size());
        token = script_(choice.context, draw_uniform(choice.seed, position - choice.prompt_size));
        if (wrong_every_ > 0 && position % wrong_every_ == 0) token = token == 0 ? 1 : 0;
        choice.context.push_back(token);
      }
    }
  }

  std::vector<Proposal> observe(const StepPlan& /*plan*/, std::span<const TokenId> /*tokens*/,
                                std::span<const DrawnRun> runs) override {
    std::vector<Proposal> proposals;
    for (const DrawnRun& run : runs) {
      for (const DrawnToken& drawn : run.drawn)
        choice_in(run.draw.slot).context.push_back(drawn.token);
      if (run.room > 0) proposals.push_back({run.draw.slot, std::vector<float>(run.room, 0.9F)});
    }
    return proposals;
  }

 private:
  struct Choice {
    std::vector<TokenId> context;
    int prompt_size = 0;
    std::uint64_t seed = 0;
  };

  Choice& choice_in(Slot slot) { return choices_.at(static_cast<std::size_t>(slot)); }

  Script script_;
  int wrong_every_;
  std::vector<Choice> choices_;
};

class ScriptedDrafting final : public DrafterSource {
 public:
  ScriptedDrafting(Script script, int wrong_every, int max_drafts)
      : script_(std::move(script)), wrong_every_(wrong_every), max_drafts_(max_drafts) {}

  int max_drafts() const override { return max_drafts_; }
  std::unique_ptr<Drafter> load(const DrafterSetup& setup) const override {
    return std::make_unique<ScriptedDrafter>(script_, wrong_every_, setup.max_slots);
  }

 private:
  Script script_;
  int wrong_every_;
  int max_drafts_;
};

}  // namespace troupe::test
