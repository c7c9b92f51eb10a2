#include "metrics/exemplar.hpp"

#include <fmt/core.h>

#include "metrics/loggers/traceparent.hpp"

namespace troupe {
namespace {

/// Of an exemplar's labels, names and values together.
constexpr std::size_t max_exemplar_characters = 128;

std::string to_hex(std::string_view bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) digits += fmt::format("{:02x}", byte);
  return digits;
}

/// So that an id goes into a URL as it is, and no parser can stumble over a user's text.
std::string percent_encode(std::string_view text) {
  constexpr std::string_view marks = "-._~";
  std::string out;
  for (const char each : text) {
    const bool is_plain = (each >= 'a' && each <= 'z') || (each >= 'A' && each <= 'Z') ||
                          (each >= '0' && each <= '9') ||
                          marks.find(each) != std::string_view::npos;
    if (is_plain) {
      out += each;
    } else {
      out += fmt::format("%{:02X}", static_cast<unsigned char>(each));
    }
  }
  return out;
}

}  // namespace

Labels exemplar_labels(const RequestName& request, const std::optional<TraceSampler>& sampler) {
  Labels labels;
  const TraceParent trace = trace_of(request.id, request.arrival, request.traceparent);
  if (sampler.value_or(TraceSampler{.ratio = 0}).takes(trace))
    labels.emplace_back("trace_id", to_hex(trace.trace_id));
  labels.emplace_back("request_id", percent_encode(request.id));

  std::size_t size = 0;
  for (const auto& [name, value] : labels) size += name.size() + value.size();
  if (size > max_exemplar_characters) labels.pop_back();  // A part of an id would lead nowhere.
  return labels;
}

}  // namespace troupe
