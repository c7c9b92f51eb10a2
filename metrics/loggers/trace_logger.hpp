// The stat logger that exports each request as OpenTelemetry spans.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "metrics/loggers/otlp_encoding.hpp"
#include "metrics/loggers/otlp_settings.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe {

class TraceLogger final : public StatLogger {
 public:
  /// Delivers one OTLP message, and throws if it was not accepted.
  using Send = std::function<otlp::PartialSuccess(const std::string&)>;

  TraceLogger(SpanSettings settings, Send send);

  void on_start(const EngineInfo& info) override;
  void on_request(const RequestRecord& record) override;
  void flush() override;

 private:
  /// Sends one message, and returns how many of its spans were lost. Sets `cause` if any were.
  std::size_t export_spans(std::span<const otlp::Span> spans, std::string& cause);

  SpanSettings settings_;
  Send send_;
  std::string model_name_;
  std::vector<otlp::Span> spans_;
  bool has_warned_ = false;
};

}  // namespace troupe
