#include "metrics/snapshot_json.hpp"

#include <cmath>

#include <boost/json/value.hpp>

#include "core/support/utf8.hpp"
#include "metrics/record_json.hpp"

namespace troupe {
namespace {

namespace json = boost::json;

json::object series_object(const Series& series, MetricType type) {
  json::object out;
  json::object& labels = out["labels"].emplace_object();
  for (const auto& [name, value] : series.labels) labels[name] = value;
  if (series.buckets.empty()) {
    out["value"] = series.value;
    return out;
  }
  out["count"] = series.count();
  out["sum"] = series.value;
  if (type == MetricType::summary) return out;
  json::array& buckets = out["buckets"].emplace_array();
  for (const Bucket& bucket : series.buckets) {
    // JSON has no infinity, and `count` stands for that bucket.
    if (std::isfinite(bucket.upper_bound))
      buckets.push_back({{"le", bucket.upper_bound}, {"count", bucket.count}});
  }
  return out;
}

}  // namespace

json::object families_object(const MetricsSnapshot& snapshot) {
  json::object out;
  for (const MetricFamily& family : snapshot.families) {
    json::object& entry = out[family.name].emplace_object();
    entry["type"] = name_of(family.type);
    entry["help"] = family.help;
    json::array& all = entry["series"].emplace_array();
    for (const Series& series : family.series) all.push_back(series_object(series, family.type));
  }
  return out;
}

json::object engine_object(const EngineInfo& info) {
  const std::optional<int> blocks_override = info.num_gpu_blocks_override;
  return {{"model_name", to_valid_utf8(info.model_name)},
          {"version", info.version},
          {"device", info.device},
          {"tensor_parallel_size", info.tensor_parallel_size},
          {"data_parallel_size", info.data_parallel_size},
          {"max_model_len", info.max_model_len},
          {"max_num_seqs", info.max_num_seqs},
          {"max_num_batched_tokens", info.max_num_batched_tokens},
          {"block_size", info.block_size},
          {"num_blocks", info.num_blocks},
          {"kv_cache_tokens", info.kv_cache_tokens()},
          {"num_gpu_blocks_override", blocks_override ? json::value(*blocks_override) : nullptr},
          {"kv_cache_dtype", info.kv_cache_dtype},
          {"enable_prefix_caching", info.enable_prefix_caching},
          {"admission_policy", info.admission_policy},
          {"scheduling_policy", info.scheduling_policy},
          {"system_fingerprint", info.system_fingerprint},
          {"slo_ttft_ms", milliseconds(info.objectives.time_to_first_token)},
          {"slo_tpot_ms", milliseconds(info.objectives.time_per_output_token)}};
}

}  // namespace troupe
