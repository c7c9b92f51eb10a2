// Written here because prometheus-cpp has neither OpenMetrics nor exemplars.
#include "metrics/exposition.hpp"

#include <array>
#include <charconv>
#include <cmath>

namespace troupe {
namespace {

/// The shortest digits that read back as the same number.
void append_number(std::string& out, double number) {
  if (std::isnan(number)) {
    out += "NaN";
  } else if (std::isinf(number)) {
    out += number > 0 ? "+Inf" : "-Inf";
  } else {
    // An exponent is used where Python would use one.
    const double size = std::abs(number);
    const bool is_fixed = size == 0 || (size >= 1e-4 && size < 1e16);
    std::array<char, 32> digits{};
    const auto written =
        std::to_chars(digits.begin(), digits.end(), number,
                      is_fixed ? std::chars_format::fixed : std::chars_format::scientific);
    out.append(digits.begin(), written.ptr);
  }
}

/// As Python writes it. A label is text, so sums over a fleet that also runs vLLM would split if
/// one wrote le="1" and the other le="1.0".
void append_bound(std::string& out, double bound) {
  append_number(out, bound);
  if (bound == std::floor(bound) && bound < 1e16) out += ".0";
}

void append_escaped(std::string& out, std::string_view text, bool escapes_quotes) {
  for (const char each : text) {
    if (each == '\\' || each == '\n' || (each == '"' && escapes_quotes)) out += '\\';
    out += each == '\n' ? 'n' : each;
  }
}

/// Without the braces.
std::string labels_text(const Labels& labels) {
  std::string out;
  for (const auto& [name, value] : labels) {
    out.append(out.empty() ? "" : ",").append(name).append("=\"");
    append_escaped(out, value, true);
    out += '"';
  }
  return out;
}

void append_line(std::string& out, std::string_view name, std::string_view suffix,
                 std::string_view labels, double value) {
  out.append(name).append(suffix);
  if (!labels.empty()) out.append("{").append(labels).append("}");
  out += ' ';
  append_number(out, value);
  out += '\n';
}

void append_buckets(std::string& out, const std::string& name, const std::string& labels,
                    const Series& series, TextFormat format) {
  const std::string opening = name + "_bucket{" + labels + (labels.empty() ? "" : ",") + "le=\"";
  for (const Bucket& bucket : series.buckets) {
    out += opening;
    append_bound(out, bucket.upper_bound);
    out.append("\"} ").append(std::to_string(bucket.count));
    if (bucket.exemplar && format == TextFormat::open_metrics) {
      out.append(" # {").append(labels_text(bucket.exemplar->labels)).append("} ");
      append_number(out, bucket.exemplar->value);
      out += ' ';
      append_number(out, bucket.exemplar->unix_time);
    }
    out += '\n';
  }
}

void append_family(std::string& out, const MetricFamily& family, TextFormat format) {
  constexpr std::string_view total = "_total";
  const bool is_open = format == TextFormat::open_metrics;
  std::string_view heading = family.name;
  if (is_open && family.type == MetricType::counter && heading.ends_with(total))
    heading.remove_suffix(total.size());
  out.append("# HELP ").append(heading).append(" ");
  append_escaped(out, family.help, is_open);
  out.append("\n# TYPE ").append(heading).append(" ").append(name_of(family.type)).append("\n");

  for (const Series& series : family.series) {
    const std::string labels = labels_text(series.labels);
    if (series.buckets.empty()) {
      append_line(out, family.name, "", labels, series.value);
      continue;
    }
    if (family.type == MetricType::histogram)
      append_buckets(out, family.name, labels, series, format);
    append_line(out, family.name, "_count", labels, static_cast<double>(series.count()));
    append_line(out, family.name, "_sum", labels, series.value);
  }
}

}  // namespace

std::string_view content_type_of(TextFormat format) {
  return format == TextFormat::classic
             ? "text/plain; version=0.0.4; charset=utf-8"
             : "application/openmetrics-text; version=1.0.0; charset=utf-8";
}

std::string metrics_text(const MetricsSnapshot& snapshot, TextFormat format) {
  std::string out;
  for (const MetricFamily& family : snapshot.families) append_family(out, family, format);
  if (format == TextFormat::open_metrics) out += "# EOF\n";
  return out;
}

}  // namespace troupe
