#include "core/scheduling/kv_meter.hpp"

#include <utility>

namespace troupe {

void KvMeter::note(const StepNotes& planned) {
  for (const StepEntry& entry : planned.entries) {
    if (!std::exchange(entry.choice->is_metered, true)) holders_.push_back(entry.choice);
  }
}

std::vector<KvShareChange> KvMeter::take_changes(const BlockPool& pool) {
  std::vector<KvShareChange> changes;
  std::erase_if(holders_, [&](ChoiceState* choice) {
    const KvShare share = choice->sequence ? choice->sequence->share(pool) : 0;
    if (const KvShare growth = share - std::exchange(choice->kv_share, share); growth != 0) {
      if (changes.empty() || changes.back().request != choice->id.request)
        changes.push_back({choice->id.request});
      changes.back().growth += growth;
    }
    choice->is_metered = share > 0;
    return !choice->is_metered;
  });
  return changes;
}

}  // namespace troupe
