// Spans, and their form in OpenTelemetry's binary protocol.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace troupe::otlp {

using Time = std::chrono::system_clock::time_point;

struct Attribute {
  std::string_view key;
  std::variant<std::string, std::int64_t, double, std::vector<std::string_view>> value;
};

struct Event {
  std::string_view name;
  Time time;
};

/// The values are the protocol's.
enum class SpanKind : std::uint8_t { internal = 1, server = 2 };

struct Span {
  std::string trace_id;
  std::string id;
  std::string parent_id;  ///< Empty for the root of a trace.
  std::string trace_state;
  std::string_view name;
  SpanKind kind = SpanKind::internal;
  Time start;
  Time end;
  std::vector<Attribute> attributes;
  std::vector<Event> events;
  std::optional<std::string> error;
};

/// The attributes of the process that the spans come from.
using Resource = std::map<std::string, std::string>;

/// An ExportTraceServiceRequest.
std::string encode_export(const Resource& resource, std::span<const Span> spans);

/// What a collector says of a message that it has accepted.
struct PartialSuccess {
  std::int64_t rejected_spans = 0;
  std::string message;  ///< Why. With no span rejected, it is a warning.
};

/// These two read the body of a reply that accepts, and of one that refuses. Bytes that are not the
/// protocol's give an empty result.
PartialSuccess decode_partial_success(std::string_view body);
std::string decode_refusal(std::string_view body);

}  // namespace troupe::otlp
