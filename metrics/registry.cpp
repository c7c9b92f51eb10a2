#include "metrics/registry.hpp"

#include <limits>

#include "core/support/check.hpp"
#include "core/support/utf8.hpp"
#include "metrics/sample_runs.hpp"

namespace troupe {

Registry::Registry(std::string_view model_name, int max_model_len, int num_engines,
                   const RegistryOptions& options)
    : model_name_(to_valid_utf8(model_name)) {
  if (options.kv_cache_metrics) features_.insert(Needs::kv_cache_metrics);
  for (const MetricSpec& spec : catalogue()) {
    Family& family = families_.emplace_back();
    if (spec.type == MetricType::histogram || spec.type == MetricType::summary) {
      const auto custom = options.buckets.find(spec.buckets);
      family.bounds = custom != options.buckets.end() ? custom->second
                                                      : bucket_bounds(spec.buckets, max_model_len);
      family.bounds.push_back(std::numeric_limits<double>::infinity());
    }
    family.has_all_series = spec.labels.empty() || !spec.label_values.empty();
    family.cells.resize(spec.scope == Scope::engine ? num_engines : 1);
    for (int engine = 0; engine < std::ssize(family.cells); ++engine) {
      if (spec.labels.empty()) cell_of(spec.id, engine, {});
      for (const std::string_view value : spec.label_values) cell_of(spec.id, engine, {value});
    }
  }
}

void Registry::Writer::set(Metric metric, double value, LabelValues values) {
  registry_.cell_of(metric, engine_, values).value = value;
}

void Registry::Writer::clear(Metric metric) {
  for (auto& cells : registry_.family_of(metric).cells) cells.clear();
}

void Registry::Writer::add(Metric metric, double increment, LabelValues values) {
  if (increment == 0 && registry_.family_of(metric).has_all_series) return;
  registry_.cell_of(metric, engine_, values).value += increment;
}

void Registry::Writer::observe(Metric metric, double sample, LabelValues values,
                               std::shared_ptr<const SampleOrigin> origin) {
  Cell& cell = registry_.cell_of(metric, engine_, values);
  Bin& bin = cell.bins[registry_.family_of(metric).bin_of(sample)];
  cell.value += sample;
  ++bin.count;
  if (origin) bin = {bin.count, sample, std::move(origin)};
}

void Registry::Writer::observe_all(Metric metric, std::span<const Duration> samples,
                                   std::shared_ptr<const SampleOrigin> origin) {
  if (samples.empty()) return;
  const Family& family = registry_.family_of(metric);
  Cell& cell = registry_.cell_of(metric, engine_, {});
  double longest = 0;
  for_each_run(samples, [&](Duration sample, std::int64_t count) {
    cell.value += to_seconds(sample * count);
    cell.bins[family.bin_of(to_seconds(sample))].count += count;
    longest = std::max(longest, to_seconds(sample));
  });
  Bin& bin = cell.bins[family.bin_of(longest)];
  if (origin) bin = {bin.count, longest, std::move(origin)};
}

MetricsSnapshot Registry::snapshot(bool with_legacy_names,
                                   const ExemplarLabels& exemplar_labels) const {
  MetricsSnapshot snapshot;
  for (const MetricSpec& spec : catalogue()) {
    if (spec.is_legacy && !with_legacy_names) continue;
    if (!features_.contains(spec.needs)) continue;
    const std::string name(spec.name);
    snapshot.families.push_back(
        {name, std::string(spec.help), spec.type, series_of(spec, exemplar_labels)});
    if (with_legacy_names && !spec.legacy_alias.empty()) {
      snapshot.families.push_back({std::string(spec.legacy_alias), "A former name of " + name + ".",
                                   spec.type, series_of(spec, {})});
    }
  }
  return snapshot;
}

std::size_t Registry::Family::bin_of(double sample) const {
  return std::ranges::lower_bound(bounds, sample) - bounds.begin();
}

Registry::Cell& Registry::cell_of(Metric metric, int engine, LabelValues values) {
  Family& family = family_of(metric);
  auto& cells = family.cells[family.cells.size() > 1 ? engine : 0];
  if (const auto found = cells.find(values); found != cells.end()) return found->second;
  TROUPE_CHECK(values.size() == catalogue()[static_cast<std::size_t>(metric)].labels.size());
  Cell& cell = cells[std::vector<std::string>(values.begin(), values.end())];
  cell.bins.resize(family.bounds.size());
  return cell;
}

std::vector<Series> Registry::series_of(const MetricSpec& spec,
                                        const ExemplarLabels& exemplar_labels) const {
  const Family& family = families_[static_cast<std::size_t>(spec.id)];
  std::vector<Series> all;
  for (std::size_t engine = 0; engine < family.cells.size(); ++engine) {
    for (const auto& [values, cell] : family.cells[engine]) {
      Series& series = all.emplace_back();
      series.value = cell.value;
      series.labels.reserve(2 + values.size());
      if (spec.scope == Scope::engine) series.labels.emplace_back("engine", std::to_string(engine));
      if (spec.scope != Scope::process) series.labels.emplace_back("model_name", model_name_);
      for (std::size_t i = 0; i < values.size(); ++i)
        series.labels.emplace_back(spec.labels[i], to_valid_utf8(values[i]));

      series.buckets.reserve(cell.bins.size());
      for (const Bin& bin : cell.bins) {
        series.buckets.push_back(
            {family.bounds[series.buckets.size()], series.count() + bin.count});
        if (!bin.origin || !exemplar_labels) continue;
        if (Labels labels = exemplar_labels(bin.origin->request); !labels.empty())
          series.buckets.back().exemplar = {std::move(labels), bin.exemplar, bin.origin->unix_time};
      }
    }
  }
  return all;
}

}  // namespace troupe
