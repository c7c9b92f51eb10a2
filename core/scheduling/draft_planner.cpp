#include "core/scheduling/draft_planner.hpp"

#include <algorithm>
#include <cstddef>
#include <functional>

#include "core/support/check.hpp"

namespace troupe {

DraftPlanner::DraftPlanner(const SchedulerConfig& config, const CacheLayout& layout,
                           Admitter& admitter)
    : config_(config), layout_(layout), admitter_(admitter) {
  TROUPE_CHECK(!config.speculation || config.max_steps_in_flight == 1);
}

void DraftPlanner::note(const StepWork& step, const StepResult& result) {
  if (!config_.speculation) return;
  proposals_ = result.proposals;
  if (step.total_tokens() == step.decode_tokens)
    times_.note(step.decode_tokens, to_seconds(step.duration));
}

int DraftPlanner::add_drafts(StepBuilder& step, const Room& room, const CostRates& rates) {
  if (proposals_.empty() || room.obstacle == Obstacle::kv) return 0;
  // Beside a prompt, rows are never cheap.
  const bool reads_prompts =
      room.obstacle == Obstacle::tokens || std::ranges::any_of(step.parts(), &StepPart::is_prefill);
  if (reads_prompts && !config_.speculation->is_fixed) return 0;
  std::vector<int> lengths = choose(step, rates);
  if (std::ranges::all_of(lengths, std::logical_not()) || !admitter_.has_room_to_hasten()) return 0;

  // Each part may yet take a snapshot for the prefix cache.
  const int num_blocks =
      room.num_blocks - static_cast<int>(lengths.size()) * layout_.shape().state_width;
  int num_taken = 0;
  for (std::size_t part = 0; const StepEntry& entry : step.entries()) {
    if (!entry.has_segment) continue;
    int& length = lengths[part++];
    const Sequence& sequence = *entry.choice->sequence;
    while (length > 0 && num_taken + sequence.blocks_to_draft(length) > num_blocks) --length;
    if (length > 0) num_taken += sequence.blocks_to_draft(length);
  }
  step.add_drafts(lengths);
  return num_taken;
}

int DraftPlanner::max_drafts(const StepBuilder& step) const {
  const auto num_decoding = std::ranges::count(step.parts(), false, &StepPart::is_prefill);
  int most = config_.speculation->max_drafts;
  for (const DraftCap& cap : config_.speculation->caps) {
    if (num_decoding >= cap.first && num_decoding <= cap.last)
      most = std::min(most, cap.max_drafts);
  }
  return most;
}

DraftOffers DraftPlanner::offers_for(const StepBuilder& step) const {
  DraftOffers by_slot(config_.max_num_seqs);
  for (const Proposal& proposal : proposals_)
    by_slot.at(static_cast<std::size_t>(proposal.slot)) = proposal.chances;
  // What was proposed for a slot does not hold for the choice that takes it now.
  for (const SlotStart& start : step.starts()) by_slot[static_cast<std::size_t>(start.slot)] = {};

  const int most = max_drafts(step);
  DraftOffers offers;
  offers.reserve(step.parts().size());
  for (const StepEntry& entry : step.entries()) {
    if (!entry.has_segment) continue;
    const ChoiceState& choice = *entry.choice;
    const std::span<const float> chances = by_slot[static_cast<std::size_t>(choice.slot)];
    const int length = std::min({static_cast<int>(chances.size()), most,
                                 choice.prompt->max_tokens() - choice.num_outputs()});
    offers.emplace_back();
    if (length > 0 && choice.request->speculates)
      offers.back() = chances.first(std::min(length, choice.sequence->max_drafts()));
  }
  return offers;
}

std::vector<int> DraftPlanner::choose(const StepBuilder& step, const CostRates& rates) const {
  const DraftOffers offers = offers_for(step);
  const int max_rows = config_.max_num_batched_tokens - step.num_rows();
  if (config_.speculation->is_fixed) return likeliest_drafts(offers, max_rows);
  return fastest_drafts(offers, max_rows, step.parts(), rates, times_);
}

}  // namespace troupe
