// The current value of every series in the catalogue. One actor owns it, so it needs no lock.
#pragma once

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/catalogue/catalogue.hpp"
#include "metrics/snapshot.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe {

/// The values of a metric's own labels, in the catalogue's order.
using LabelValues = std::initializer_list<std::string_view>;

struct RegistryOptions {
  CustomBuckets buckets;
  bool kv_cache_metrics = false;
};

/// Whose sample it is, and when it was counted.
struct SampleOrigin {
  RequestName request;
  double unix_time = 0;
};

/// Gives the labels of a request's exemplars, or none to leave them out.
using ExemplarLabels = std::function<Labels(const RequestName&)>;

class Registry {
 public:
  /// Writes the series of one replica, and those that have no `engine` label.
  class Writer {
   public:
    Writer(Registry& registry, int engine) : registry_(registry), engine_(engine) {}

    int engine() const { return engine_; }
    void set(Metric metric, double value, LabelValues values = {});
    /// Forgets its series, for a gauge whose labels are its news.
    void clear(Metric metric);
    /// Exports the metrics that need this.
    void turn_on(Needs feature) { registry_.features_.insert(feature); }
    void add(Metric metric, double increment, LabelValues values = {});
    /// A sample that has an origin becomes the exemplar of its bucket.
    void observe(Metric metric, double sample, LabelValues values = {},
                 std::shared_ptr<const SampleOrigin> origin = {});
    /// In seconds. `origin` is that of the longest.
    void observe_all(Metric metric, std::span<const Duration> samples,
                     std::shared_ptr<const SampleOrigin> origin = {});

   private:
    Registry& registry_;
    int engine_;
  };

  Registry(std::string_view model_name, int max_model_len, int num_engines = 1,
           const RegistryOptions& options = {});

  Writer writer(int engine = 0) { return {*this, engine}; }
  /// It has exemplars only if `exemplar_labels` is set.
  MetricsSnapshot snapshot(bool with_legacy_names,
                           const ExemplarLabels& exemplar_labels = {}) const;

 private:
  /// The samples above one bound, up to the next.
  struct Bin {
    std::uint64_t count = 0;
    double exemplar = 0;
    std::shared_ptr<const SampleOrigin> origin;  ///< The exemplar's, if there is one.
  };

  /// One series.
  struct Cell {
    double value = 0;
    std::vector<Bin> bins;
  };

  /// Finds a series without a copy of its labels' values.
  struct ByValues {
    using is_transparent =
        void;  // NOLINT(readability-identifier-naming): the name is the standard's.
    bool operator()(const auto& left, const auto& right) const {
      return std::lexicographical_compare(left.begin(), left.end(), right.begin(), right.end());
    }
  };

  /// The series of one row of the catalogue.
  struct Family {
    std::vector<double> bounds;  ///< With infinity last. Empty in a gauge or a counter.
    /// For each replica, or just one if the metric has no `engine` label.
    std::vector<std::map<std::vector<std::string>, Cell, ByValues>> cells;
    bool has_all_series = false;  ///< From the start, so adding zero changes nothing.

    std::size_t bin_of(double sample) const;
  };

  Family& family_of(Metric metric) { return families_[static_cast<std::size_t>(metric)]; }
  Cell& cell_of(Metric metric, int engine, LabelValues values);
  std::vector<Series> series_of(const MetricSpec& spec,
                                const ExemplarLabels& exemplar_labels) const;

  std::string model_name_;
  std::set<Needs> features_{Needs::nothing};
  std::vector<Family> families_;
};

}  // namespace troupe
