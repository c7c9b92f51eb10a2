#include "metrics/registry.hpp"

#include <algorithm>
#include <limits>

#include "core/support/check.hpp"
#include "core/support/utf8.hpp"

namespace troupe {

Registry::Registry(std::string_view model_name, int max_model_len, int num_engines)
    : model_name_(to_valid_utf8(model_name)), max_model_len_(max_model_len) {
  for (const MetricSpec& spec : catalogue()) {
    TROUPE_CHECK(static_cast<std::size_t>(spec.id) == families_.size());
    families_.push_back({std::string(spec.name), std::string(spec.help), spec.type});
    for (int index = 0; index < num_engines; ++index) {
      const std::string engine = std::to_string(index);
      if (spec.labels.empty()) series_of(spec.id, engine, {});
      for (const std::string_view value : spec.label_values) series_of(spec.id, engine, {value});
    }
  }
}

void Registry::Writer::set(Metric metric, double value, LabelValues values) {
  registry_.series_of(metric, engine_, values).value = value;
}

void Registry::Writer::add(Metric metric, double increment, LabelValues values) {
  registry_.series_of(metric, engine_, values).value += increment;
}

void Registry::Writer::observe(Metric metric, double sample, LabelValues values) {
  Series& series = registry_.series_of(metric, engine_, values);
  series.value += sample;
  for (Bucket& bucket : series.buckets) bucket.count += sample <= bucket.upper_bound ? 1 : 0;
}

MetricsSnapshot Registry::snapshot(bool with_legacy_names) const {
  MetricsSnapshot snapshot;
  for (const MetricSpec& spec : catalogue()) {
    const MetricFamily& family = families_[static_cast<std::size_t>(spec.id)];
    if (with_legacy_names || !spec.is_legacy) snapshot.families.push_back(family);
    if (with_legacy_names && !spec.legacy_alias.empty()) {
      snapshot.families.push_back({std::string(spec.legacy_alias),
                                   "A former name of " + family.name + ".", family.type,
                                   family.series});
    }
  }
  return snapshot;
}

Series& Registry::series_of(Metric metric, const std::string& engine, LabelValues values) {
  const auto row = static_cast<std::size_t>(metric);
  const MetricSpec& spec = catalogue()[row];
  TROUPE_CHECK(values.size() == spec.labels.size());
  std::vector<Series>& all = families_[row].series;
  for (Series& series : all) {
    if (spec.scope == Scope::engine && series.labels.front().second != engine) continue;
    const auto own_labels = std::span(series.labels).last(values.size());
    if (std::ranges::equal(own_labels, values, {}, &Labels::value_type::second)) return series;
  }

  Series& series = all.emplace_back();
  if (spec.scope == Scope::engine) series.labels.emplace_back("engine", engine);
  if (spec.scope != Scope::process) series.labels.emplace_back("model_name", model_name_);
  for (std::size_t i = 0; const std::string_view value : values) {
    series.labels.emplace_back(spec.labels[i++], value);
  }
  if (spec.type == MetricType::histogram) {
    for (const double bound : bucket_bounds(spec.buckets, max_model_len_))
      series.buckets.push_back({bound});
    series.buckets.push_back({std::numeric_limits<double>::infinity()});
  }
  return series;
}

}  // namespace troupe
