#include "metrics/loggers/otlp_settings.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <fstream>
#include <limits>
#include <ranges>

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/support/check.hpp"
#include "core/support/json.hpp"
#include "core/support/percent_decode.hpp"
#include "net/curl_handles.hpp"

namespace troupe {
namespace {

constexpr int largest_setting = std::numeric_limits<int>::max();

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::optional<std::string> header_line(std::string_view pair) {
  const std::size_t equals = pair.find('=');
  const std::string name(trimmed(pair.substr(0, equals)));
  if (equals == std::string_view::npos || name.empty()) return std::nullopt;
  std::string line = name + ": " + percent_decode(trimmed(pair.substr(equals + 1)));
  if (line.find_first_of(std::string{'\r', '\n', '\0'}) != std::string::npos) return std::nullopt;
  return line;
}

template <class Number>
std::optional<Number> parse_number(const std::string& text, Number least, Number most) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  const bool is_valid = error == std::errc() && stop == end && number >= least && number <= most;
  return is_valid ? std::optional(number) : std::nullopt;
}

/// Reads variables by type. An empty one counts as unset.
class Variables {
 public:
  Variables(const EnvironmentLookup& lookup, std::vector<std::string>& warnings)
      : lookup_(lookup), warnings_(warnings) {}

  std::string text(const std::string& name) const { return std::string(trimmed(lookup_(name))); }

  std::string word(const std::string& name) const {
    std::string value = text(name);
    for (char& letter : value) letter = std::tolower(static_cast<unsigned char>(letter));
    return value;
  }

  template <class Number>
  std::optional<Number> number(const std::string& name, Number least, Number most) const {
    if (text(name).empty()) return std::nullopt;
    const std::optional<Number> value = parse_number(text(name), least, most);
    if (!value) ignore(name, fmt::format("it must be a number from {} to {}", least, most));
    return value;
  }

  /// A time-out of 0 means no limit.
  std::optional<std::chrono::milliseconds> timeout(const std::string& name) const {
    const std::optional<int> count = number(name, 0, largest_setting);
    if (!count) return std::nullopt;
    return std::chrono::milliseconds(count == 0 ? largest_setting : *count);
  }

  std::string readable_path(const std::string& name) const {
    std::string path = text(name);
    if (!path.empty() && std::ifstream(path).peek() == EOF)
      throw SetupError(fmt::format("{}: cannot read {}, or it is empty", name, quote(path)));
    return path;
  }

  /// The name of an exporter's setting for traces if that is set, else the one for all signals.
  std::string exporter(const std::string& setting) const {
    const std::string own = "OTEL_EXPORTER_OTLP_TRACES_" + setting;
    return text(own).empty() ? "OTEL_EXPORTER_OTLP_" + setting : own;
  }

  /// For a setting of which only one value is supported.
  void expect(const std::string& name, std::string_view value, std::string_view instead) const {
    if (!text(name).empty() && word(name) != value) ignore(name, instead);
  }

  void ignore(const std::string& name, std::string_view reason) const {
    warn(fmt::format("{}={} is ignored: {}", name, quote(text(name)), reason));
  }

  void warn(std::string warning) const { warnings_.push_back(std::move(warning)); }

 private:
  const EnvironmentLookup& lookup_;
  std::vector<std::string>& warnings_;
};

TraceSampler read_sampler(const Variables& variables) {
  constexpr std::string_view prefix = "parentbased_";
  const std::string name = variables.word("OTEL_TRACES_SAMPLER");
  if (name.empty()) return {};
  const bool follows_caller = name.starts_with(prefix);
  const std::string rule = name.substr(follows_caller ? prefix.size() : 0);
  if (rule == "always_on") return {follows_caller, 1};
  if (rule == "always_off") return {follows_caller, 0};
  if (rule == "traceidratio")
    return {follows_caller, variables.number("OTEL_TRACES_SAMPLER_ARG", 0.0, 1.0).value_or(1)};
  variables.ignore("OTEL_TRACES_SAMPLER",
                   "it must be always_on, always_off or traceidratio, with or without "
                   "parentbased_ in front");
  return {};
}

otlp::Resource read_resource(const Variables& variables) {
  otlp::Resource resource;
  const std::string list = variables.text("OTEL_RESOURCE_ATTRIBUTES");
  for (const auto part : std::views::split(list, ',')) {
    const std::string_view pair = trimmed({part.begin(), part.end()});
    const std::size_t equals = pair.find('=');
    if (equals != std::string_view::npos && equals > 0) {
      resource[percent_decode(trimmed(pair.substr(0, equals)))] =
          percent_decode(trimmed(pair.substr(equals + 1)));
    } else if (!pair.empty()) {
      variables.warn(
          fmt::format("{} in OTEL_RESOURCE_ATTRIBUTES is ignored: it must have the form name=value",
                      quote(pair)));
    }
  }
  if (std::string name = variables.text("OTEL_SERVICE_NAME"); !name.empty())
    resource["service.name"] = std::move(name);
  resource.emplace("service.name", "troupe");
  return resource;
}

CollectorSettings read_collector(const std::string& endpoint, const Variables& variables) {
  const std::string headers = variables.exporter("HEADERS");
  CollectorSettings collector{.url = otlp_traces_url(endpoint),
                              .headers = parse_otlp_headers(variables.text(headers), headers)};
  if (const auto timeout = variables.timeout(variables.exporter("TIMEOUT")))
    collector.timeout = *timeout;
  if (const auto timeout = variables.timeout("OTEL_BSP_EXPORT_TIMEOUT"))
    collector.timeout = std::min(collector.timeout, *timeout);
  if (collector.url.starts_with("https:")) {
    collector.trusted_certificates = variables.readable_path(variables.exporter("CERTIFICATE"));
    collector.client_certificate =
        variables.readable_path(variables.exporter("CLIENT_CERTIFICATE"));
    collector.client_key = variables.readable_path(variables.exporter("CLIENT_KEY"));
  }
  variables.expect(variables.exporter("PROTOCOL"), "http/protobuf", "traces go as http/protobuf");
  const std::string compression = variables.exporter("COMPRESSION");
  collector.uses_gzip = variables.word(compression) == "gzip";
  if (!collector.uses_gzip) variables.expect(compression, "none", "it must be gzip or none");
  return collector;
}

}  // namespace

OtlpSettings read_otlp_settings(const std::string& endpoint, const EnvironmentLookup& lookup) {
  OtlpSettings settings;
  const Variables variables(lookup, settings.warnings);
  if (variables.word("OTEL_SDK_DISABLED") == "true") return {.is_disabled = true};
  variables.expect("OTEL_SDK_DISABLED", "false", "it must be true or false");
  settings.collector = read_collector(endpoint, variables);
  settings.spans = {.resource = read_resource(variables), .sampler = read_sampler(variables)};
  if (const auto count = variables.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 1, largest_setting))
    settings.spans.max_message_spans = *count;
  if (const auto delay = variables.number("OTEL_BSP_SCHEDULE_DELAY", 1, largest_setting))
    settings.export_interval = std::chrono::milliseconds(*delay);
  variables.expect("OTEL_BSP_MAX_QUEUE_SIZE", "", "the queue is bounded in bytes");
  return settings;
}

std::string otlp_traces_url(const std::string& endpoint) {
  if (endpoint.starts_with("grpc://") || endpoint.starts_with("grpcs://")) {
    throw SetupError(
        "--otlp-traces-endpoint does not support grpc://; give the collector's OTLP/HTTP address, "
        "such as http://HOST:4318");
  }
  curl::Url url;
  if (url.set(CURLUPART_URL, endpoint) != CURLUE_OK ||
      !url.get(CURLUPART_SCHEME).starts_with("http")) {
    throw SetupError("--otlp-traces-endpoint must be an http:// or https:// URL, got " +
                     quote(endpoint));
  }
  if (url.get(CURLUPART_PATH) == "/")
    TROUPE_CHECK(url.set(CURLUPART_PATH, "/v1/traces") == CURLUE_OK);
  return url.get(CURLUPART_URL);
}

std::vector<std::string> parse_otlp_headers(std::string_view list, std::string_view variable) {
  std::vector<std::string> lines;
  for (const auto part : std::views::split(list, ',')) {
    const std::string_view pair = trimmed({part.begin(), part.end()});
    if (pair.empty()) continue;
    std::optional<std::string> line = header_line(pair);
    if (!line) {
      // The message leaves the text out, since these headers usually hold a key.
      throw SetupError(
          fmt::format("{} must have the form name=value,name=value, with no line break or NUL, but "
                      "its entry {} does not",
                      variable, lines.size() + 1));
    }
    lines.push_back(std::move(*line));
  }
  return lines;
}

}  // namespace troupe
