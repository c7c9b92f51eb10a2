// Posts traces to an OpenTelemetry collector over HTTP.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// The endpoint, with /v1/traces added unless it ends so. Throws SetupError.
std::string otlp_traces_url(const std::string& endpoint);

/// Turns `name=value,name=value`, with percent escapes, into HTTP header lines. Throws SetupError,
/// which names the environment `variable` that held the list.
std::vector<std::string> parse_otlp_headers(std::string_view list, std::string_view variable);

class OtlpClient {
 public:
  OtlpClient(const std::string& url, std::vector<std::string> headers);
  ~OtlpClient();

  /// Tries once. Throws std::runtime_error unless the collector accepts the message.
  void post(const std::string& message);

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace troupe
