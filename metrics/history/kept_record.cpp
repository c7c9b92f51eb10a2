#include "metrics/history/kept_record.hpp"

#include <algorithm>
#include <functional>

namespace troupe {
namespace {

/// Keeps those that rank highest, in the order of their indices, and frees the room of the rest.
template <class Element, class Rank>
void keep_highest(std::vector<Element>& elements, Rank rank) {
  if (elements.size() <= KeptRecord::max_abridged_choices) return;
  const auto end = elements.begin() + KeptRecord::max_abridged_choices;
  std::ranges::nth_element(elements, end, std::greater{}, rank);
  elements = std::vector(elements.begin(), end);
  std::ranges::sort(elements, {}, &Element::index);
}

}  // namespace

KeptRecord abridge(std::shared_ptr<const RequestRecord> record) {
  if (record->choices.size() <= KeptRecord::max_abridged_choices) return {std::move(record)};
  auto copy = std::make_shared<RequestRecord>(*record);
  keep_highest(copy->choices, [](const ChoiceRecord& choice) { return choice.timeline.finished; });
  keep_highest(copy->stragglers, &Straggler::idle_slot_time);
  return {std::move(copy), record->choices.size() - KeptRecord::max_abridged_choices};
}

}  // namespace troupe
