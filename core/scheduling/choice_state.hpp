// What the scheduler knows about a request, its prompts and its choices.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/accepted_request.hpp"
#include "core/admission/wave.hpp"
#include "core/dead_end.hpp"
#include "core/kv/block_pool.hpp"
#include "core/kv/sequence.hpp"
#include "core/logprobs.hpp"
#include "core/report.hpp"
#include "core/scheduler_config.hpp"

namespace troupe {

/// What the n choices of one prompt have in common.
struct PromptState {
  AcceptedPrompt accepted;
  ChainOrigin origin;
  bool has_siblings = false;  ///< Its n is above 1.
  bool may_end_early = true;  ///< Or else its choices run to `max_tokens`.
  bool is_whole = false;      ///< It is read in one step, from its start.
  int num_scores_planned = 0;
  std::shared_ptr<std::vector<Logprobs>> scores;  ///< Null unless prompt logprobs are wanted.

  int size() const { return static_cast<int>(accepted.tokens->size()); }
  const SamplingRules& rules() const { return *accepted.rules; }
  int max_tokens() const { return accepted.max_tokens; }
  bool needs_scores() const { return scores && num_scores_planned < size() - 1; }
  /// So that one set of weights scores all of it.
  void forget_partial_scores() {
    if (!needs_scores()) return;
    scores->clear();
    num_scores_planned = 0;
  }
};

enum class Stage : std::uint8_t {
  waiting,
  running,
  following,  ///< Holds a slot while the first choice of its wave computes the prompt.
  yielded,    ///< Has given up its slot, and waits with its blocks.
  ended,
};

/// A choice's place in its party's queue, which it keeps when it comes back to it.
struct Turn {
  std::int64_t priority = 0;
  std::uint64_t number = 0;  ///< In the order of arrival.

  auto operator<=>(const Turn&) const = default;
};

struct RequestState;

struct ChoiceState {
  ChoiceId id;
  Turn turn;
  RequestState* request = nullptr;
  PromptState* prompt = nullptr;
  bool is_first_sample = false;  ///< Of its prompt: the one that looks for a cached prefix.
  std::uint64_t seed = 0;

  Stage stage = Stage::waiting;
  std::list<ChoiceState*>::iterator place;  ///< Among the running.
  Slot slot{};
  bool is_leaving = false;  ///< It gets no more rows, and yields once none is in flight.
  bool was_scheduled = false;
  bool is_prefilled = false;  ///< A planned step has reached the end of the prompt.
  std::vector<ChoiceState*> followers;

  /// Made when the choice is first considered, so that a long queue holds each prompt once.
  std::optional<Sequence> sequence;
  int num_computed = 0;         ///< Positions in the cache, or in a step in flight.
  int max_computed = 0;         ///< The most that it ever had: below this is recomputation.
  int num_prompt_computed = 0;  ///< Prompt positions that it was the first to compute.
  int num_pending = 0;          ///< Tokens being drawn by steps in flight.
  int num_steps_in_flight = 0;
  bool is_metered = false;  ///< KvMeter follows it, and last saw `kv_share`.
  KvShare kv_share = 0;

  /// The length that `num_computed` chases.
  int length() const { return sequence->size() + num_pending; }
  int num_outputs() const { return length() - prompt->size(); }
  int num_confirmed_outputs() const { return sequence->size() - prompt->size(); }
  /// None where the last token that it may have is already being drawn.
  int num_to_compute() const {
    const bool is_full = is_prefilled && num_outputs() >= prompt->max_tokens();
    return is_full ? 0 : length() - num_computed;
  }
  /// Whether it is part-way through its prompt, or through what it lost when it was preempted.
  bool is_catching_up() const { return !is_prefilled || num_to_compute() > 1; }
  /// The last position is always computed, for its logits; so is every position yet to be scored.
  int max_cached_positions() const {
    if (prompt->is_whole) return 0;
    return prompt->needs_scores() ? prompt->num_scores_planned : length() - 1;
  }
  /// Whether a sibling that forks from it goes on to compute, and so needs blocks of its own.
  bool forks_compute() const { return prompt->max_tokens() > 1; }
  /// What its followers allocate as they fork.
  int blocks_to_fork() const {
    if (followers.empty() || !forks_compute()) return 0;
    return static_cast<int>(followers.size()) * sequence->blocks_to_fork();
  }
  /// As admission sees it.
  Wave as_wave() const {
    const int num_positions = num_pending > 0 ? num_computed : length();
    return {.num_choices = 1 + static_cast<int>(followers.size()),
            .priority = turn.priority,
            .prompt_tokens = prompt->size(),
            .min_tokens = prompt->rules().min_tokens,
            .max_tokens = prompt->max_tokens(),
            .may_end_early = prompt->may_end_early,
            .was_scheduled = was_scheduled,
            .num_positions = num_positions,
            .num_outputs = num_confirmed_outputs(),
            .num_computed = std::min(num_computed, num_positions - 1),
            .table = sequence->table()};
  }
};

inline event::Ended ending_at(const DeadEnd& dead_end) {
  if (dead_end.kind == DeadEnd::Kind::complete) return {FinishReason::stop};
  if (dead_end.kind == DeadEnd::Kind::incomplete)
    return {.reason = FinishReason::error, .error = dead_end.cause, .is_stuck = true};
  return {.reason = FinishReason::error,
          .error = "the model's arithmetic overflowed, so its logits hold NaN or infinity",
          .is_corrupted = true};
}

using ChoiceQueue = std::map<Turn, ChoiceState*>;

/// Requests that queue together: those of a tenant, or all.
struct Party {
  ChoiceQueue waiting;
  ChoiceQueue small_waiting;  ///< Of those, the choices of requests that are not large.
  int num_requests = 0;
  int num_deferred = 0;      ///< Choices that wait for their adapter, outside those queues.
  int num_seated = 0;        ///< Choices that hold a slot and are not leaving it.
  int num_large_seated = 0;  ///< Of those, the choices of large requests.
  bool is_passed = false;    ///< The step being planned looks past it.
  bool is_stuck = false;     ///< All that it has waiting was passed, so it cannot use its credit.
};

struct RequestState {
  std::vector<PromptState> prompts;
  std::vector<ChoiceState> choices;
  std::optional<Pooling> pooling;
  AdapterPtr adapter;
  bool speculates = true;
  std::string draft_key;
  std::shared_ptr<const std::vector<TokenId>> prediction;
  int num_live = 0;  ///< Choices that have not ended, or that a step in flight still names.
  Party* party = nullptr;
  bool is_large = false;  ///< It has more choices than any request is sure to run at once.
  int num_waiting = 0;
  int num_seated = 0;      ///< As in Party.
  bool is_passed = false;  ///< As in Party.
  bool is_deferred = false;

  /// Its prompts and choices point into it, so it must stay where it is. The choices take the turns
  /// from `first_turn` on.
  void open(const AcceptedRequest& request, const SchedulerConfig& config,
            std::uint64_t first_turn);
  bool is_whole() const { return prompts.front().is_whole; }
};

}  // namespace troupe
