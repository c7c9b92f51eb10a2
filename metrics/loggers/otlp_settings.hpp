// How traces are exported: the flag's URL, and OpenTelemetry's environment variables.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/loggers/otlp_encoding.hpp"
#include "metrics/loggers/trace_sampler.hpp"

namespace troupe {

struct CollectorSettings {
  std::string url;
  std::vector<std::string> headers;
  std::chrono::milliseconds timeout{10'000};  ///< For one message, with all of its tries.
  bool uses_gzip = false;
  /// Paths of PEM files. Each may be empty.
  std::string trusted_certificates;
  std::string client_certificate;
  std::string client_key;
};

struct SpanSettings {
  otlp::Resource resource;
  TraceSampler sampler;
  std::size_t max_message_spans = 512;
};

struct OtlpSettings {
  bool is_disabled = false;  ///< Then nothing else has been read.
  CollectorSettings collector;
  SpanSettings spans;
  std::optional<std::chrono::milliseconds> export_interval;
  std::vector<std::string> warnings;  ///< One for each value that was ignored.
};

/// Gives a variable's value, or an empty string if it is not set.
using EnvironmentLookup = std::function<std::string(const std::string& name)>;

/// Throws SetupError for a URL, header or file with which no trace could arrive. Any other bad
/// value gives a warning and the default, as OpenTelemetry's specification asks.
OtlpSettings read_otlp_settings(const std::string& endpoint, const EnvironmentLookup& lookup);

/// The endpoint as it is given, or with /v1/traces if it has no path. Throws SetupError.
std::string otlp_traces_url(const std::string& endpoint);

/// Turns `name=value,name=value`, with percent escapes, into HTTP header lines. Throws SetupError,
/// which names the environment `variable` that held the list.
std::vector<std::string> parse_otlp_headers(std::string_view list, std::string_view variable);

}  // namespace troupe
