#include "core/scheduling/running_choices.hpp"

#include <algorithm>

#include "core/support/arithmetic.hpp"

namespace troupe {
namespace {

/// How many of its first positions `choice` could take from the blocks of `other`.
int common_prefix(const ChoiceState& choice, const ChoiceState& other) {
  if (choice.prompt->origin.root != other.prompt->origin.root) return 0;
  const auto tokens = choice.sequence->tokens().first(choice.max_cached_positions());
  return static_cast<int>(std::ranges::mismatch(tokens, other.sequence->tokens()).in1 -
                          tokens.begin());
}

}  // namespace

bool awaits_another(const ChoiceState& choice, int num_cached, const RunningChoices& running) {
  return std::ranges::any_of(running, [&](ChoiceState* other) {
    if (other->is_catching_up() && other->id.request == choice.id.request) return true;
    return other->turn < choice.turn && (other->is_catching_up() || other->sequence->is_saving()) &&
           other->sequence->promise_prefix(num_cached, common_prefix(choice, *other));
  });
}

int blocks_claimed(const RunningChoices& running) {
  int num_blocks = 0;
  for (const ChoiceState* choice : running) {
    if (!choice->is_catching_up()) continue;
    num_blocks += choice->sequence->blocks_claimed(choice->num_computed, choice->length()) +
                  choice->blocks_to_fork();
  }
  return num_blocks;
}

int ReadingOrder::add(int num_tokens) {
  if (num_tokens == 0) return 0;
  return num_steps_ += divide_up(num_tokens, tokens_per_step_);
}

}  // namespace troupe
