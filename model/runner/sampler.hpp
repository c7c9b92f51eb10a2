// The sampling state of every running choice, and the jobs that ask a device for their tokens.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/dead_end.hpp"
#include "core/grammar.hpp"
#include "core/ids.hpp"
#include "core/sampling.hpp"
#include "core/step.hpp"
#include "model/device/sample_job.hpp"
#include "model/runner/thinking_meter.hpp"
#include "model/runner/token_tail.hpp"

namespace troupe {

/// The number in [0, 1) that draws a choice's next token.
float draw_uniform(std::uint64_t seed, int num_outputs);

class Sampler {
 public:
  /// Only ids below `num_tokens` are ever drawn. With `keeps_tokens`, each draw has the device
  /// keep its token, at the slot's index.
  Sampler(int max_slots, int num_tokens, bool keeps_tokens = false);

  void seat(const SlotStart& start);
  /// Counts what the device drew in `slot`, and returns it, with the dead end if its rules left
  /// nothing to choose from.
  DrawnToken accept(Slot slot, DrawnToken drawn);
  TokenId last_token(Slot slot) const;
  /// Whether the last token or a dead end has ended the choice. `max_tokens` is not looked at.
  bool has_ended(Slot slot) const;
  /// How many more tokens the choice may draw.
  int tokens_left(Slot slot) const;
  /// Null without one, and at a dead end.
  GrammarState* grammar_of(Slot slot) const { return choices_[index_of(slot)].grammar.get(); }

  void clear_job();
  /// Adds a task to the job. `row` is a row of the logits.
  void add_task(const Draw& draw, int row);
  void add_task(const Score& score, int row);
  /// The slot's draw as it would be after `guesses`, with the same random number, but with no
  /// grammar and no logprobs. It changes no state.
  void add_guess(Slot slot, std::span<const TokenId> guesses, int row);
  /// Valid until the job next changes.
  SampleJob job() const;

 private:
  /// A token whose logit a choice's rules may change.
  struct Mark {
    TokenId token = 0;
    float bias = 0;
    int output_count = 0;
    bool in_prompt = false;
    bool ends_choice = false;
  };

  struct Choice {
    std::shared_ptr<const SamplingRules> rules;
    std::uint64_t seed = 0;
    int num_outputs = 0;
    int max_tokens = 0;
    TokenId last_token = -1;
    std::vector<Mark> marks;                ///< Sorted by token.
    std::vector<std::uint32_t> mask;        ///< Empty where no token is ever masked.
    std::unique_ptr<GrammarState> grammar;  ///< Null without one, and at a dead end.
    std::optional<DeadEnd> dead_end;
    TokenTail tail;  ///< Of the output, for bad words.
    std::optional<ThinkingMeter> thinking;

    /// A grammar that throws ends this choice and no other.
    template <class Action>
    void guard_grammar(Action action);
    /// Tells all that depends on the order of the output's tokens.
    void follow(TokenId token);
    /// Adds a token to the output.
    void count(TokenId token);
    void give_up(std::string_view cause);
  };

  bool is_token(TokenId token) const { return token >= 0 && token < num_tokens_; }
  std::size_t index_of(Slot slot) const;
  void add_draw(Choice& choice, int row);
  void mark_start(Choice& choice, const SlotStart& start) const;
  void build_mask(Choice& choice) const;
  /// Returns whether it leaves only a token that the thinking budget forces.
  bool add_mask(Choice& choice, std::optional<TokenId> forced);
  std::span<const std::uint32_t> allowed_now(const Choice& choice);
  void narrow_free_text(Choice& choice, std::span<std::uint32_t> mask);
  void narrow_grammar(Choice& choice, bool is_complete, std::span<std::uint32_t> mask);
  void add_edits(const Choice& choice);

  int num_tokens_;
  bool keeps_tokens_;
  std::vector<Choice> choices_;  ///< By slot.
  std::vector<SampleTask> tasks_;
  std::vector<LogitEdit> edits_;
  std::vector<std::uint32_t> masks_;
  std::vector<TokenId> listed_;
  std::vector<std::uint32_t> allowed_;  ///< What `allowed_now` last gave for bad words.
};

}  // namespace troupe
