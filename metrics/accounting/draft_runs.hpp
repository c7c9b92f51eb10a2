// Counts a step that checked a choice's drafts.
#pragma once

#include <span>

#include "metrics/accounting/request_account.hpp"

namespace troupe {

/// `events` start with the choice's Verified event. Gives a fate to the rows that led to no output,
/// and returns how many tokens follow.
int count_run(RequestAccount& request, std::span<const ChoiceEvent> events, bool keeps_checks,
              StepStats& stats);

}  // namespace troupe
