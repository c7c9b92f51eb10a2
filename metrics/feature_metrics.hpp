// The observations for speculation, adapters and fast paths.
#pragma once

#include "metrics/accounting/adapter_use.hpp"
#include "metrics/registry.hpp"

namespace troupe {

/// Exports the metrics of the features that are on.
void start_feature_metrics(Registry::Writer registry, const EngineInfo& info);
void set_fast_paths(Registry::Writer registry, const std::map<std::string, bool>& in_use);
void count_drafts(Registry::Writer registry, const DraftCounts& drafts);
/// There is only ever one series, so a router that takes the newest finds it.
void set_adapters_in_use(Registry::Writer registry, int max_loras, const AdapterNames& names);

}  // namespace troupe
