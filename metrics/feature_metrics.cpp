#include "metrics/feature_metrics.hpp"

#include <fmt/format.h>

#include "metrics/record_json.hpp"

namespace troupe {

void start_feature_metrics(Registry::Writer registry, const EngineInfo& info) {
  if (info.max_draft_tokens > 0) registry.turn_on(Needs::speculation);
  for (int position = 0; position < info.max_draft_tokens; ++position)
    registry.set(Metric::accepted_tokens_by_position, 0, {std::to_string(position)});
  if (info.max_loras > 0) registry.turn_on(Needs::lora);
  set_fast_paths(registry, info.fast_paths);
}

void set_fast_paths(Registry::Writer registry, const std::map<std::string, bool>& in_use) {
  for (const auto& [name, is_in_use] : in_use) {
    registry.turn_on(Needs::fast_paths);
    registry.set(Metric::fast_paths, is_in_use ? 1 : 0, {name});
  }
}

void count_drafts(Registry::Writer registry, const DraftCounts& drafts) {
  if (drafts.num_drafted == 0) return;
  std::int64_t num_reaching = drafts.num_steps();
  registry.add(Metric::draft_steps, num_reaching);
  registry.add(Metric::draft_tokens, drafts.num_drafted);
  registry.add(Metric::accepted_tokens, drafts.num_accepted());
  for (std::size_t position = 0; position + 1 < drafts.steps_by_accepted.size(); ++position) {
    num_reaching -= drafts.steps_by_accepted[position];
    registry.add(Metric::accepted_tokens_by_position, num_reaching, {std::to_string(position)});
  }
}

void set_adapters_in_use(Registry::Writer registry, int max_loras, const AdapterNames& names) {
  registry.clear(Metric::adapters_in_use);
  registry.set(Metric::adapters_in_use, unix_time(std::chrono::system_clock::now()),
               {std::to_string(max_loras), fmt::to_string(fmt::join(names.running, ",")),
                fmt::to_string(fmt::join(names.waiting, ","))});
}

}  // namespace troupe
