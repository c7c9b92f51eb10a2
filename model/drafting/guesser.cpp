#include "model/drafting/guesser.hpp"

#include <algorithm>
#include <iterator>

#include "core/support/check.hpp"
#include "model/runner/plan_check.hpp"

namespace troupe {
namespace {

constexpr float network_prior = 0.75F;

}  // namespace

int PartialBatch::add(int first_row, std::span<const TokenId> tokens) {
  const Segment& whole = segment_of(plan_, first_row);
  const auto place = static_cast<int>(tokens_.size());
  const auto count = static_cast<int>(tokens.size());
  segments_.push_back({.first_row = place,
                       .num_rows = count,
                       .first_position = whole.first_position + first_row - whole.first_row,
                       .table_offset = whole.table_offset});
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  for (const StateSnapshot& snapshot : plan_.snapshots) {
    if (is_index(snapshot.row - first_row, count))
      snapshots_.push_back({place + snapshot.row - first_row, snapshot.table_offset});
  }
  return place + count - 1;
}

Guesser::Guesser(const DrafterSetup& setup)
    : device_(setup.device),
      sampler_(setup.sampler),
      max_proposals_(setup.rank.max_logit_rows),
      rates_(setup.max_slots) {}

void Guesser::seat(Slot slot) {
  rates_.at(static_cast<std::size_t>(slot)) = HitRate(network_prior);
}

void Guesser::guess(Buffer logits, std::span<const Draw> draws, int depth,
                    std::span<TokenId> tokens) {
  TROUPE_CHECK(std::ssize(draws) <= max_proposals_);
  sampler_.clear_job();
  for (int row = 0; const Draw& draw : draws)
    sampler_.add_guess(draw.slot, tokens.subspan(draw.row + 1, depth), row++);
  std::vector<DrawnToken> drawn(draws.size());
  device_.sample(logits, sampler_.job(), drawn);
  device_.synchronize();
  for (std::size_t i = 0; i < draws.size(); ++i) {
    const auto guesses = tokens.subspan(draws[i].row + 1, depth + 1);
    guesses.back() = drawn[i].token;
    GrammarState* grammar = sampler_.grammar_of(draws[i].slot);
    if (grammar == nullptr || grammar->forced_after(guesses)) continue;
    // The grammar refuses the network's guess, but may know the right one.
    const auto forced = grammar->forced_after(guesses.first(depth));
    if (forced && !forced->empty()) guesses.back() = forced->front();
  }
}

std::vector<Proposal> Guesser::propose(std::span<const DrawnRun> runs) {
  std::vector<Proposal> proposals;
  for (const DrawnRun& run : runs) {
    HitRate& rate = rates_.at(static_cast<std::size_t>(run.draw.slot));
    const int num_accepted = static_cast<int>(run.drawn.size()) - 1;
    for (int i = 0; i < num_accepted; ++i) rate.note(true);
    if (num_accepted < run.draw.num_drafts) rate.note(false);
    if (run.draw.num_drafts == 0) rate.drift_to(network_prior);
    if (run.room == 0 || std::ssize(proposals) == max_proposals_) continue;
    std::vector<float>& chances = proposals.emplace_back(Proposal{run.draw.slot}).chances;
    for (float chance = 1; std::ssize(chances) < run.room;)
      chances.push_back(chance *= rate.rate());
  }
  return proposals;
}

std::vector<Draw> drafting_draws(const StepPlan& plan) {
  std::vector<Draw> draws;
  std::ranges::copy_if(plan.draws, std::back_inserter(draws),
                       [](const Draw& draw) { return draw.num_drafts > 0; });
  return draws;
}

}  // namespace troupe
