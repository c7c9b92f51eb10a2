// The current value of every series in the catalogue. One actor owns it, so it needs no lock.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/catalogue.hpp"
#include "metrics/snapshot.hpp"

namespace troupe {

/// The values of a metric's own labels, in the catalogue's order.
using LabelValues = std::initializer_list<std::string_view>;

class Registry {
 public:
  /// Writes the series of one replica, and those that have no `engine` label.
  class Writer {
   public:
    Writer(Registry& registry, int engine) : registry_(registry), engine_(std::to_string(engine)) {}

    const std::string& engine() const { return engine_; }
    void set(Metric metric, double value, LabelValues values = {});
    void add(Metric metric, double increment, LabelValues values = {});
    void observe(Metric metric, double sample, LabelValues values = {});

   private:
    Registry& registry_;
    std::string engine_;
  };

  Registry(std::string_view model_name, int max_model_len, int num_engines = 1);

  Writer writer(int engine = 0) { return {*this, engine}; }
  MetricsSnapshot snapshot(bool with_legacy_names) const;

 private:
  Series& series_of(Metric metric, const std::string& engine, LabelValues values);

  std::string model_name_;
  int max_model_len_;
  std::vector<MetricFamily> families_;  ///< One for each row of the catalogue.
};

}  // namespace troupe
