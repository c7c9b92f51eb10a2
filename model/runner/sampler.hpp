// The sampling state of every running choice, and the jobs that ask a device for their tokens.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/dead_end.hpp"
#include "core/grammar.hpp"
#include "core/ids.hpp"
#include "core/sampling.hpp"
#include "core/step.hpp"
#include "model/device/sample_job.hpp"

namespace troupe {

/// The number in [0, 1) that draws a choice's next token.
float draw_uniform(std::uint64_t seed, int num_outputs);

class Sampler {
 public:
  /// Only ids below `num_tokens` are ever drawn.
  Sampler(int max_slots, int num_tokens);

  void seat(const SlotStart& start);
  /// Counts what the device drew in `slot`, and returns it, with the dead end if a grammar left
  /// nothing to choose from.
  DrawnToken accept(Slot slot, DrawnToken drawn);
  TokenId last_token(Slot slot) const;

  void clear_job();
  /// Adds a task to the job. `row` is a row of the logits.
  void add_task(const Draw& draw, int row);
  void add_task(const Score& score, int row);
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
    TokenId last_token = -1;
    std::vector<Mark> marks;                ///< Sorted by token.
    std::vector<std::uint32_t> mask;        ///< Empty where every token is allowed.
    std::unique_ptr<GrammarState> grammar;  ///< Null without one, and at a dead end.
    std::optional<DeadEnd> dead_end;

    /// A grammar that throws ends this choice and no other.
    template <class Action>
    void guard_grammar(Action action);
    void advance_grammar(TokenId token);
    void give_up(std::string_view cause);
  };

  bool is_token(TokenId token) const { return token >= 0 && token < num_tokens_; }
  std::size_t index_of(Slot slot) const;
  void mark_start(Choice& choice, const SlotStart& start) const;
  void build_mask(Choice& choice) const;
  void add_grammar_mask(Choice& choice);
  void add_edits(const Choice& choice);

  int num_tokens_;
  std::vector<Choice> choices_;  ///< By slot.
  std::vector<SampleTask> tasks_;
  std::vector<LogitEdit> edits_;
  std::vector<std::uint32_t> masks_;
};

}  // namespace troupe
