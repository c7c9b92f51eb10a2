// How many of the drafts on offer a step should check.
#pragma once

#include <span>
#include <vector>

#include "core/report.hpp"
#include "core/scheduling/cost_model.hpp"
#include "core/scheduling/decode_times.hpp"

namespace troupe {

/// For each part of a step, the chances of its drafts, as in Proposal. Most may have none.
using DraftOffers = std::vector<std::span<const float>>;

/// The likeliest `max_rows` of the drafts.
std::vector<int> likeliest_drafts(const DraftOffers& offers, int max_rows);

/// The lengths that give the highest geometric mean of the parts' tokens a second. So one choice
/// may gain a share of its speed only if the others together lose a smaller one. A small
/// step that has not been timed is taken to be as quick as it could be, so that it gets tried.
std::vector<int> fastest_drafts(const DraftOffers& offers, int max_rows,
                                std::span<const StepPart> parts, const CostRates& rates,
                                const DecodeTimes& times);

}  // namespace troupe
