#include "model/drafting/lookup_drafter.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "model/drafting/lookup.hpp"
#include "model/drafting/recent_outputs.hpp"

namespace troupe {
namespace {

// The tokens that are kept of each. A choice's older output is among the recent outputs.
constexpr int max_prompt_tokens = 1 << 17;
constexpr int max_own_tokens = 1 << 12;
/// So much of the prompt's end goes before a prediction, which then matches from its first token.
constexpr int prediction_lead = 8;
/// A step that draws for more choices than this has no time to spare on any device.
constexpr int max_guessing_choices = 128;

std::span<const TokenId> last_of(std::span<const TokenId> tokens, std::size_t count) {
  return tokens.last(std::min(count, tokens.size()));
}

class LookupDrafter final : public Drafter {
 public:
  LookupDrafter(const LookupOptions& options, const Sampler& sampler, int max_slots)
      : min_match_(options.min_match),
        shares_outputs_(options.shares_outputs),
        sampler_(sampler),
        recent_(options.max_key_tokens, options.max_total_tokens),
        seats_(max_slots) {}

  void seat(const SlotStart& start) override {
    Seat seat{.rules = start.rules, .key = start.draft_key, .prompt_tokens = start.prompt};
    index_prompt(seat, start);
    seat.lookup.emplace(*seat.rules, min_match_);
    for (const auto* tokens : {start.prompt.get(), &start.output}) {
      for (const TokenId token : last_of(*tokens, Corpus::max_match)) seat.lookup->note(token, {});
    }
    seat.own_end = seat.own.append(Corpus::nowhere, last_of(start.output, max_own_tokens));
    seat_of(start.slot) = std::move(seat);
  }

  void forget_outputs() override { recent_.clear(); }

  void draft(const StepPlan& plan, std::span<TokenId> tokens) override {
    for (const Draw& draw : plan.draws) {
      if (draw.num_drafts == 0) continue;
      const std::span<const TokenId> guesses = seat_of(draw.slot).lookup.value().guesses();
      std::copy_n(guesses.begin(), std::min<std::size_t>(guesses.size(), draw.num_drafts),
                  &tokens[draw.row + 1]);
    }
  }

  std::vector<Proposal> observe(const StepPlan& /*plan*/, std::span<const TokenId> /*tokens*/,
                                std::span<const DrawnRun> runs) override {
    const bool has_time = runs.size() <= max_guessing_choices;
    std::vector<Proposal> proposals;
    for (const DrawnRun& run : runs) {
      const Slot slot = run.draw.slot;
      Seat& seat = seat_of(slot);
      Corpus* recent = shares_outputs_ ? &recent_outputs_of(seat) : nullptr;
      const LookupSources sources{{seat.prediction.get(), seat.prompt.get(), &seat.own, recent}};
      for (const DrawnToken& drawn : run.drawn) {
        if (drawn.dead_end) break;
        seat.own_end = seat.own.append(seat.own_end, {&drawn.token, 1});
        if (recent != nullptr) seat.recent_end = recent->append(seat.recent_end, {&drawn.token, 1});
        seat.lookup->note(drawn.token, sources);
      }
      std::vector<float> chances =
          seat.lookup->guess(has_time ? run.room : 0, sources, sampler_.grammar_of(slot));
      if (!chances.empty()) proposals.push_back({slot, std::move(chances)});
    }
    return proposals;
  }

 private:
  struct Seat {
    std::shared_ptr<const SamplingRules> rules;
    std::string key;
    std::weak_ptr<const std::vector<TokenId>> prompt_tokens;  ///< They last as long as the request.
    std::shared_ptr<const Corpus> prompt;                     ///< Siblings share this and the next.
    std::shared_ptr<const Corpus> prediction;
    Corpus own{1, max_own_tokens};
    Corpus::Place own_end = Corpus::nowhere;
    std::weak_ptr<Corpus> recent;
    Corpus::Place recent_end = Corpus::nowhere;
    std::optional<Lookup> lookup;
  };

  Seat& seat_of(Slot slot) { return seats_.at(static_cast<std::size_t>(slot)); }

  /// A worker never hears that a choice has ended, so this also frees what past requests left.
  void index_prompt(Seat& seat, const SlotStart& start) {
    for (Seat& other : seats_) {
      if (!other.prompt) continue;
      if (other.prompt_tokens.expired()) {
        other.prompt = other.prediction = nullptr;
      } else if (other.rules == start.rules && other.prompt_tokens.lock() == start.prompt) {
        seat.prompt = other.prompt;
        seat.prediction = other.prediction;
      }
    }
    if (seat.prompt) return;
    auto prompt = std::make_shared<Corpus>(2, max_prompt_tokens);
    prompt->append(Corpus::nowhere, last_of(*start.prompt, max_prompt_tokens));
    seat.prompt = std::move(prompt);
    if (!start.prediction) return;
    auto prediction = std::make_shared<Corpus>(1, max_prompt_tokens);
    const std::span<const TokenId> text = *start.prediction;
    prediction->append(
        prediction->append(Corpus::nowhere, last_of(*start.prompt, prediction_lead)),
        text.first(std::min<std::size_t>(text.size(), max_prompt_tokens - prediction_lead)));
    seat.prediction = std::move(prediction);
  }

  /// A choice's text there starts with just enough context for its first token to be found.
  Corpus& recent_outputs_of(Seat& seat) {
    const std::shared_ptr<Corpus>& corpus = recent_.of(seat.key);
    if (seat.recent.expired()) {
      seat.recent = corpus;
      seat.lookup->forget_match();
      seat.recent_end =
          corpus->append(Corpus::nowhere, last_of(seat.lookup->context(), RecentOutputs::order));
    }
    return *corpus;
  }

  int min_match_;
  bool shares_outputs_;
  const Sampler& sampler_;
  RecentOutputs recent_;
  std::vector<Seat> seats_;  ///< By slot.
};

class LookupSource final : public DrafterSource {
 public:
  explicit LookupSource(const LookupOptions& options) : options_(options) {}

  int max_drafts() const override { return options_.max_drafts; }
  std::unique_ptr<Drafter> load(const DrafterSetup& setup) const override {
    return std::make_unique<LookupDrafter>(options_, setup.sampler, setup.max_slots);
  }

 private:
  LookupOptions options_;
};

}  // namespace

std::shared_ptr<const DrafterSource> lookup_drafting(const LookupOptions& options) {
  return std::make_shared<const LookupSource>(options);
}

}  // namespace troupe
