// HTTP as the routes see it, free of the library that speaks it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/buffer_budget.hpp"
#include "core/time.hpp"

namespace troupe {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  std::string method;
  std::string path;   ///< Still percent-encoded.
  std::string query;  ///< After the question mark.
  Headers headers;    ///< Names are in lower case.
  std::string body;
  TimePoint arrival;  ///< When its last byte was read.

  /// Empty if absent.
  std::string_view header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
      if (key == name) return value;
    }
    return {};
  }
};

struct HttpReply {
  int status = 200;
  std::string content_type;
  std::string body;
  Headers headers;
};

/// Where work for a reply runs.
enum class Lane : std::uint8_t {
  server,      ///< The thread that serves every connection.
  background,  ///< A few more threads, for work long enough to hold up the others.
  large_body,  ///< One more, since a body takes up to forty times its size while it is parsed.
};

/// The tasks for one request that a lane queues. A stream has one for each step. In the background
/// a single one may take a second, which should not hold up the engine.
constexpr int max_tasks_ahead(Lane lane) {
  return lane == Lane::server ? 64 : 512;
}

/// The way back to the client of one request. Any thread may use it, one at a time. Once the client
/// has gone, calls do nothing. Dropping it with the reply unfinished closes the connection.
class Responder {
 public:
  virtual ~Responder() = default;

  virtual void send(HttpReply reply) = 0;
  /// Sends the status and headers; the body follows in `write` calls, up to `end_stream`.
  virtual void begin_stream(HttpReply head) = 0;
  virtual void write(std::string data) = 0;
  virtual void end_stream() = 0;

  /// Called, on the server's thread, if the connection closes before the reply is complete.
  virtual void on_disconnect(std::function<void()> callback) = 0;
  /// A lane runs a request's tasks in order. If one throws, the connection is closed. A thread that
  /// is `max_tasks_ahead` ahead of the lane waits here, which holds the engine to its pace.
  virtual void post(Lane lane, std::function<void()> task) = 0;

  /// Holds the body to begin with. It lasts until the reply is written and the responder dropped.
  virtual BufferShare& share() = 0;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  virtual void handle(HttpRequest request, std::shared_ptr<Responder> responder) = 0;
  /// For bytes that are not a request, or are past a limit.
  virtual void refuse(int status, const std::string& message,
                      std::shared_ptr<Responder> responder) = 0;
};

}  // namespace troupe
