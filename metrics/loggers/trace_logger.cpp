#include "metrics/loggers/trace_logger.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include <spdlog/spdlog.h>

#include "core/support/json.hpp"
#include "metrics/loggers/logger_setup.hpp"
#include "metrics/loggers/request_spans.hpp"

namespace troupe {
namespace {

/// Each request's own span is followed by those of its choices.
bool starts_request(const otlp::Span& span) {
  return span.kind == otlp::SpanKind::server;
}

}  // namespace

TraceLogger::TraceLogger(SpanSettings settings, Send send)
    : settings_(std::move(settings)), send_(std::move(send)) {}

void TraceLogger::on_start(const EngineInfo& info) {
  model_name_ = info.model_name;
  settings_.resource.emplace("service.version", info.version);
}

void TraceLogger::on_request(const RequestRecord& record) {
  std::vector<otlp::Span> spans = request_spans(record, model_name_, settings_.sampler);
  std::ranges::move(spans, std::back_inserter(spans_));
}

void TraceLogger::flush() {
  const std::vector<otlp::Span> spans = std::exchange(spans_, {});
  std::int64_t num_lost = 0;  // Requests that may lack a span.
  bool is_last_counted = false;
  std::string cause;
  for (std::span<const otlp::Span> rest = spans; !rest.empty();) {
    const auto part = rest.first(std::min(rest.size(), settings_.max_message_spans));
    rest = rest.subspan(part.size());
    const std::int64_t num_begun = std::ranges::count_if(part, starts_request);
    const bool continues_uncounted = !starts_request(part.front()) && !is_last_counted;
    const std::int64_t num_at_risk = num_begun + (continues_uncounted ? 1 : 0);
    // A collector does not say which spans it rejected, so each may be another request's.
    const auto num_hit = std::min<std::int64_t>(export_spans(part, cause), num_at_risk);
    num_lost += num_hit;
    if (num_at_risk > 0) is_last_counted = num_hit == num_at_risk;
  }
  if (num_lost > 0) throw LostRecords(num_lost, cause);
}

std::size_t TraceLogger::export_spans(std::span<const otlp::Span> spans, std::string& cause) {
  try {
    const auto [num_rejected, message] = send_(otlp::encode_export(settings_.resource, spans));
    if (num_rejected > 0) {
      cause = fmt::format("the collector rejected {} span(s): {}", num_rejected, quote(message));
      return num_rejected;
    }
    if (!message.empty() && !std::exchange(has_warned_, true))
      spdlog::warn("the trace collector warns: {}", quote(message));
    return 0;
  } catch (const std::runtime_error& error) {
    cause = error.what();
    return spans.size();
  }
}

}  // namespace troupe
