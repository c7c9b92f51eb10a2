#include "core/scheduling/step_builder.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/support/check.hpp"

namespace troupe {

StepBuilder::StepBuilder(const SchedulerConfig& config, BlockPool& pool, std::size_t num_choices)
    : config_(config), pool_(pool) {
  plan_.tokens.reserve(num_choices);
  plan_.segments.reserve(num_choices);
  plan_.draws.reserve(num_choices);
  notes_.entries.reserve(num_choices);
  parts_.reserve(num_choices);
}

int StepBuilder::blocks_needed(const ChoiceState& choice, int num_tokens) {
  const int end = choice.num_computed + num_tokens;
  return choice.sequence->blocks_missing(end) +
         (end == choice.length() ? choice.blocks_to_fork() : 0);
}

void StepBuilder::seat(const ChoiceState& choice) {
  const AcceptedPrompt& prompt = choice.prompt->accepted;
  SlotStart start{.slot = choice.slot,
                  .rules = prompt.rules,
                  .seed = choice.seed,
                  .prompt = prompt.tokens,
                  .max_tokens = prompt.max_tokens,
                  .draft_key = choice.request->draft_key,
                  .prediction = choice.request->prediction};
  if (choice.is_prefilled) {
    const auto output = choice.sequence->tokens().subspan(choice.prompt->size());
    start.output.assign(output.begin(), output.end());
  }
  plan_.starts.push_back(std::move(start));
}

void StepBuilder::adopt(ChoiceState& choice, const Prefix& prefix, int spare_blocks) {
  choice.num_computed = prefix.num_positions;
  choice.max_computed = std::max(choice.max_computed, choice.num_computed);
  choice.sequence->adopt(pool_, prefix, spare_blocks, plan_.restores);
}

void StepBuilder::compute(ChoiceState& choice, int num_tokens) {
  const bool is_prefill = choice.is_catching_up();
  add_rows(choice, num_tokens);
  const int num_scores = add_scores(*choice.prompt);
  const int num_recomputed = count_work(choice, num_tokens);
  const bool forks = choice.num_computed == choice.length();
  add_entry({.choice = &choice, .num_recomputed = num_recomputed, .num_scores = num_scores});
  parts_.push_back({.choice = choice.id,
                    .first_position = choice.num_computed - num_tokens,
                    .num_rows = num_tokens,
                    .num_recomputed = num_recomputed,
                    .num_logits = num_scores + (notes_.entries.back().draws ? 1 : 0),
                    .is_prefill = is_prefill,
                    .is_cut_short = !forks});
  if (!forks && config_.speculation)
    plan_.sequels.push_back({num_rows() - 1, choice.sequence->tokens()[choice.num_computed]});
  if (!forks) return;
  for (ChoiceState* follower : choice.followers) fork(choice, *follower);
}

void StepBuilder::add_drafts(std::span<const int> lengths) {
  insert_rows(lengths);
  plan_.block_tables.clear();
  std::size_t part = 0;
  for (std::size_t num_draws = 0; StepEntry & entry : notes_.entries) {
    num_draws += entry.draws ? 1 : 0;
    if (!entry.has_segment) continue;
    Sequence& sequence = *entry.choice->sequence;
    Segment& segment = plan_.segments[part];
    if (const int length = lengths[part]; length > 0) {
      TROUPE_CHECK(entry.draws && !parts_[part].is_prefill);
      sequence.add_drafts(pool_, length, segment.first_row, plan_);
      entry.num_drafts = plan_.draws[num_draws - 1].num_drafts = parts_[part].num_drafts = length;
      parts_[part].num_rows += length;
      parts_[part].num_logits += length;
      notes_.work.decode_tokens += length;
    }
    segment.table_offset = add_table(sequence);
    ++part;
  }
}

/// Lengthens the segments, which moves the rows of those that follow.
void StepBuilder::insert_rows(std::span<const int> lengths) {
  const std::vector<TokenId> known = std::exchange(plan_.tokens, {});
  std::vector<int> moved(known.size());
  for (std::size_t part = 0; Segment & segment : plan_.segments) {
    const int first = std::exchange(segment.first_row, num_rows());
    std::iota(moved.begin() + first, moved.begin() + first + segment.num_rows, num_rows());
    plan_.tokens.insert(plan_.tokens.end(), known.begin() + first,
                        known.begin() + first + segment.num_rows);
    plan_.tokens.resize(plan_.tokens.size() + lengths[part]);
    segment.num_rows += lengths[part++];
  }
  TROUPE_CHECK(plan_.pending_inputs.empty() && plan_.snapshots.empty());
  for (Draw& draw : plan_.draws) draw.row = moved[draw.row];
  for (Score& score : plan_.scores) score.row = moved[score.row];
  for (ReadOut& read_out : plan_.read_outs) read_out.first_row = moved[read_out.first_row];
  for (Sequel& sequel : plan_.sequels) sequel.row = moved[sequel.row];
}

void StepBuilder::add_snapshots(int spare_blocks) {
  // Restores come first in a step, so from here on their sources may be written again.
  const int num_available = pool_.num_available();
  for (const BlockCopy& restore : plan_.restores) pool_.release(restore.from);
  spare_blocks += pool_.num_available() - num_available;
  for (std::size_t next = 0; const StepEntry& entry : notes_.entries) {
    if (entry.has_segment)
      entry.choice->sequence->save(pool_, plan_.segments[next++], spare_blocks, plan_);
  }
}

StepNotes StepBuilder::take_notes() {
  notes_.parts = std::make_shared<const StepParts>(std::move(parts_));
  return std::move(notes_);
}

void StepBuilder::add_rows(ChoiceState& choice, int num_tokens) {
  Sequence& sequence = *choice.sequence;
  const int end = choice.num_computed + num_tokens;
  sequence.grow(pool_, end);
  plan_.segments.push_back({.first_row = num_rows(),
                            .num_rows = num_tokens,
                            .first_position = choice.num_computed,
                            .table_offset = add_table(sequence),
                            .adapter = index_of(choice.request->adapter),
                            .second_start = choice.prompt->accepted.second_start});
  for (int position = choice.num_computed; position < end; ++position) {
    const bool is_pending = position >= sequence.size();
    if (is_pending) plan_.pending_inputs.push_back({.row = num_rows(), .slot = choice.slot});
    plan_.tokens.push_back(is_pending ? 0 : sequence.tokens()[position]);
  }
}

int StepBuilder::add_table(const Sequence& sequence) {
  const int offset = static_cast<int>(plan_.block_tables.size());
  plan_.block_tables.insert(plan_.block_tables.end(), sequence.table().begin(),
                            sequence.table().end());
  return offset;
}

/// In the plan's adapters, which gain it if it is new.
int StepBuilder::index_of(const AdapterPtr& adapter) {
  if (!adapter) return -1;
  const auto index = std::ranges::find(plan_.adapters, adapter) - plan_.adapters.begin();
  if (index == std::ssize(plan_.adapters)) plan_.adapters.push_back(adapter);
  return static_cast<int>(index);
}

/// The logits at a position score the token after it.
int StepBuilder::add_scores(PromptState& prompt) {
  if (!prompt.needs_scores()) return 0;
  const Segment& segment = plan_.segments.back();
  const int first = prompt.num_scores_planned;
  TROUPE_CHECK(first >= segment.first_position);
  const int end = std::min(segment.first_position + segment.num_rows, prompt.size() - 1);
  for (int position = first; position < end; ++position) {
    plan_.scores.push_back({.row = segment.first_row + position - segment.first_position,
                            .token = (*prompt.accepted.tokens)[position + 1],
                            .num_top = *prompt.rules().prompt_logprobs,
                            .mode = prompt.rules().logprobs_mode});
  }
  prompt.num_scores_planned = std::max(first, end);
  return prompt.num_scores_planned - first;
}

/// Advances the choice, and returns how many of the tokens are recomputed.
int StepBuilder::count_work(ChoiceState& choice, int num_tokens) {
  const int first = choice.num_computed;
  const int end = first + num_tokens;
  const int first_new = std::clamp(choice.max_computed, first, end);
  const int first_output = std::clamp(choice.prompt->size(), first_new, end);
  notes_.work.recomputed_tokens += first_new - first;
  notes_.work.prefill_tokens += first_output - first_new;
  notes_.work.decode_tokens += end - first_output;
  choice.num_prompt_computed += first_output - first_new;
  choice.num_computed = end;
  choice.max_computed = std::max(choice.max_computed, end);
  return first_new - first;
}

void StepBuilder::fork(const ChoiceState& leader, ChoiceState& follower) {
  follower.sequence =
      leader.sequence->fork(pool_, leader.forks_compute() ? &plan_.copies : nullptr);
  follower.num_computed = follower.max_computed = leader.num_computed;
  add_entry({.choice = &follower, .has_segment = false});
}

/// A choice that has caught up with its length draws from the last row written.
void StepBuilder::add_entry(StepEntry entry) {
  ChoiceState& choice = *entry.choice;
  ++choice.num_steps_in_flight;
  entry.num_computed = choice.num_computed;
  if (choice.num_computed == choice.length()) {
    entry.ends_prefill = !std::exchange(choice.is_prefilled, true);
    entry.draws = choice.prompt->max_tokens() > 0;
    entry.reads_out = choice.request->pooling.has_value();
  }
  if (entry.reads_out) {
    TROUPE_CHECK(entry.has_segment && !entry.draws);
    const Segment& segment = plan_.segments.back();
    plan_.read_outs.push_back({segment.first_row, segment.num_rows, *choice.request->pooling});
  }
  if (entry.draws) {
    plan_.draws.push_back({.row = num_rows() - 1, .slot = choice.slot});
    ++choice.num_pending;
  }
  notes_.entries.push_back(entry);
}

}  // namespace troupe
