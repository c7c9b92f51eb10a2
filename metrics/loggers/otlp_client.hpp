// Posts traces to an OpenTelemetry collector over HTTP, and tries again where the protocol says to.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>

#include "core/time.hpp"
#include "metrics/loggers/otlp_encoding.hpp"
#include "metrics/loggers/otlp_settings.hpp"

namespace troupe {

class OtlpClient {
 public:
  explicit OtlpClient(const CollectorSettings& settings);
  ~OtlpClient();

  /// Throws std::runtime_error unless the collector accepts the message within the time-out.
  otlp::PartialSuccess post(const std::string& message);
  /// Any thread may call this. No further try is made.
  void give_up();

 private:
  struct Connection;

  /// Throws once `give_up` has been called.
  void wait_until(TimePoint time);

  std::unique_ptr<Connection> connection_;
  Duration timeout_;
  bool uses_gzip_;
  TimePoint welcome_from_;  ///< By the last Retry-After, which holds for the next message too.

  std::mutex mutex_;
  std::condition_variable gave_up_;
  bool has_given_up_ = false;
};

}  // namespace troupe
