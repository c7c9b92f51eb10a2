// Every metric's value at one moment.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace troupe {

enum class MetricType : std::uint8_t { gauge, counter, histogram, summary };

constexpr std::string_view name_of(MetricType type) {
  constexpr std::array names{"gauge", "counter", "histogram", "summary"};
  return names[static_cast<std::size_t>(type)];
}

using Labels = std::vector<std::pair<std::string, std::string>>;

/// One of a bucket's samples, with labels that lead to its request.
struct Exemplar {
  Labels labels;
  double value = 0;
  double unix_time = 0;

  bool operator==(const Exemplar&) const = default;
};

struct Bucket {
  double upper_bound = 0;            ///< Infinite in the last bucket.
  std::uint64_t count = 0;           ///< Of all samples up to the bound.
  std::optional<Exemplar> exemplar;  ///< The latest, in a histogram of latency.

  bool operator==(const Bucket&) const = default;
};

struct Series {
  Labels labels;
  double value = 0;             ///< In a histogram, the sum of the samples.
  std::vector<Bucket> buckets;  ///< Only in a histogram, and the last one in a summary.

  /// A histogram's number of samples.
  std::uint64_t count() const { return buckets.empty() ? 0 : buckets.back().count; }
  bool operator==(const Series&) const = default;
};

struct MetricFamily {
  std::string name;
  std::string help;
  MetricType type = MetricType::gauge;
  std::vector<Series> series;

  bool operator==(const MetricFamily&) const = default;
};

struct MetricsSnapshot {
  std::vector<MetricFamily> families;

  /// The sum of a metric's series that carry all of `labels`. Throws std::out_of_range if none
  /// does.
  Series total(std::string_view name, const Labels& labels = {}) const;
};

}  // namespace troupe
