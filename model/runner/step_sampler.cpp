#include "model/runner/step_sampler.hpp"

#include <algorithm>
#include <utility>

namespace troupe {

StepSampler::StepSampler(Device& device, Transformer& transformer, Sampler& sampler, int slice_rows)
    : device_(device), transformer_(transformer), sampler_(sampler), slice_rows_(slice_rows) {
  logit_rows_.reserve(slice_rows);
}

void StepSampler::start(const StepPlan& plan, std::span<const TokenId> tokens) {
  unaccepted_.clear();
  if (std::ranges::any_of(plan.draws, [](const Draw& draw) { return draw.num_drafts > 0; })) {
    verify(plan.draws, tokens);
  } else {
    for (const Draw& draw : plan.draws) unaccepted_.push_back(draw.slot);
    result_.drawn.resize(plan.draws.size());
    enqueue(plan.draws, result_.drawn);
  }
  scored_.assign(plan.scores.size(), {});
  enqueue(plan.scores, scored_);
}

StepResult StepSampler::finish() {
  StepResult result = std::exchange(result_, {});
  for (std::size_t i = 0; i < unaccepted_.size(); ++i)
    result.drawn[i] = sampler_.accept(unaccepted_[i], std::move(result.drawn[i]));
  result.scored.reserve(scored_.size());
  for (DrawnToken& token : scored_) {
    if (token.dead_end) result.failed_scores.push_back(static_cast<int>(result.scored.size()));
    result.scored.push_back(token.dead_end ? Logprobs{} : std::move(token.logprobs.value()));
  }
  return result;
}

template <class Task>
void StepSampler::enqueue(const std::vector<Task>& tasks, std::span<DrawnToken> results) {
  for (std::size_t next = 0; next < tasks.size();) {
    const std::size_t first = next;
    logit_rows_.clear();
    sampler_.clear_job();
    for (; next < tasks.size(); ++next) {
      if (logit_rows_.empty() || logit_rows_.back() != tasks[next].row) {
        if (std::ssize(logit_rows_) == slice_rows_) break;
        logit_rows_.push_back(tasks[next].row);
      }
      sampler_.add_task(tasks[next], static_cast<int>(logit_rows_.size()) - 1);
    }
    const Buffer logits = transformer_.logits(logit_rows_);
    device_.sample(logits, sampler_.job(), results.subspan(first, next - first));
  }
}

/// Each run gets room for all its rows, and the gaps are closed at the end.
void StepSampler::verify(std::span<const Draw> draws, std::span<const TokenId> tokens) {
  std::vector<DrawnToken>& drawn = result_.drawn;
  result_.run_lengths.resize(draws.size());
  for (std::size_t next = 0; next < draws.size();) {
    logit_rows_.clear();
    for (; next < draws.size(); ++next) {
      const Draw& draw = draws[next];
      const bool is_shared = !logit_rows_.empty() && logit_rows_.back() == draw.row;
      const int first = static_cast<int>(logit_rows_.size()) - (is_shared ? 1 : 0);
      if (first + draw.num_drafts >= slice_rows_) break;
      open_.push_back({next, first, drawn.size()});
      logit_rows_.resize(first);
      for (int at = 0; at <= draw.num_drafts; ++at) logit_rows_.push_back(draw.row + at);
      drawn.resize(drawn.size() + draw.num_drafts + 1);
    }
    draw_in_rounds(draws, tokens);
  }
  std::size_t kept = 0;
  for (std::size_t i = 0, first = 0; i < draws.size(); first += draws[i++].num_drafts + 1) {
    for (int at = 0; at < result_.run_lengths[i]; ++at, ++kept) {
      if (kept != first + at) drawn[kept] = std::move(drawn[first + at]);
    }
  }
  drawn.resize(kept);
}

/// A round draws one token for each run that is still right. So every draw sees the very state
/// that it would without drafts, nothing is rolled back, and a rejected row is never sampled.
void StepSampler::draw_in_rounds(std::span<const Draw> draws, std::span<const TokenId> tokens) {
  const Buffer logits = transformer_.logits(logit_rows_);
  for (int depth = 0; !open_.empty(); ++depth) {
    sampler_.clear_job();
    for (const OpenRun& run : open_)
      sampler_.add_task(draws[run.draw], run.first_logit_row + depth);
    round_.assign(open_.size(), {});
    device_.sample(logits, sampler_.job(), round_);
    device_.synchronize();
    std::size_t num_open = 0;
    for (std::size_t i = 0; i < open_.size(); ++i) {
      const OpenRun run = open_[i];
      const Draw& draw = draws[run.draw];
      DrawnToken& drawn = result_.drawn[run.first_result + depth];
      drawn = sampler_.accept(draw.slot, std::move(round_[i]));
      ++result_.run_lengths[run.draw];
      const bool was_guessed =
          depth < draw.num_drafts && drawn.token == tokens[draw.row + depth + 1];
      if (was_guessed && !sampler_.has_ended(draw.slot)) open_[num_open++] = run;
    }
    open_.resize(num_open);
  }
}

}  // namespace troupe
