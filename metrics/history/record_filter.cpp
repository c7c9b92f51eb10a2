#include "metrics/history/record_filter.hpp"

#include <algorithm>
#include <functional>

#include "metrics/record_json.hpp"

namespace troupe {
namespace {

Duration slowness(const RequestRecord& record, RecordOrder order) {
  if (order == RecordOrder::slowest) return record.timeline.e2e_time();
  if (order == RecordOrder::slowest_itl) return record.timeline.max_itl.value_or(Duration{});
  Duration longest{};
  for (const ChoiceRecord& choice : record.choices) {
    // One that never had a token waited for all of its life.
    const Timeline& timeline = choice.timeline;
    longest = std::max(longest, timeline.arrival_to_first_token().value_or(timeline.e2e_time()));
  }
  return longest;
}

}  // namespace

bool RecordFilter::takes(const RequestRecord& record) const {
  const double arrival = unix_time(record.arrival_time);
  return (!tenant || record.tenant == *tenant) && (!id || record.id == *id) &&
         (outcomes.empty() || outcomes.contains(record.outcome)) &&
         (!since || arrival + to_seconds(record.timeline.e2e_time()) >= *since) &&
         (!until || arrival <= *until);
}

std::vector<KeptRecord> RecordFilter::select(std::vector<KeptRecord> records) const {
  std::erase_if(records, [&](const KeptRecord& each) { return !takes(*each.record); });
  if (order != RecordOrder::newest) {
    std::ranges::stable_sort(records, std::greater{},
                             [&](const KeptRecord& each) { return slowness(*each.record, order); });
  }
  records.resize(std::min(records.size(), limit));
  return records;
}

}  // namespace troupe
