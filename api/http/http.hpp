// HTTP as the routes see it, free of the library that speaks it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/http/buffer_budget.hpp"
#include "api/http/lanes.hpp"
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
  /// It came by one of the last descriptors, so its body is unread and its reply must be quick.
  bool is_on_reserve = false;

  /// Empty if absent.
  std::string_view header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
      if (key == name) return value;
    }
    return {};
  }
  /// For a header that is a list, which may come in several lines.
  std::string list_header(std::string_view name) const {
    std::string list;
    for (const auto& [key, value] : headers) {
      if (key == name) list.append(list.empty() ? "" : ",").append(value);
    }
    return list;
  }
};

struct HttpReply {
  int status = 200;
  std::string content_type;
  std::string body;
  Headers headers;
};

/// Is given the server's reason for giving up on a reply. That is empty if the client left.
using OnDisconnect = std::function<void(const std::string& cause)>;

/// The way back to the client of one request. Any thread may use it, one at a time. Once the client
/// has gone, calls do nothing. Dropping it with the reply unfinished closes the connection.
class Responder {
 public:
  virtual ~Responder() = default;

  virtual void send(HttpReply reply) = 0;
  /// Sends the status and headers; whole events follow in `write` calls, up to `end_stream`.
  virtual void begin_stream(HttpReply head) = 0;
  virtual void write(std::string data) = 0;
  virtual void end_stream() = 0;

  /// Called, on the server's thread, if the connection closes or the share is evicted before the
  /// reply is complete.
  virtual void on_disconnect(OnDisconnect callback) = 0;
  /// As `LaneQueue::post`. If the task throws, the connection is closed.
  virtual void post(Lane lane, std::function<void()> task) = 0;

  /// Holds the body to begin with. It lasts until the reply is written and the responder dropped.
  virtual BufferShare& share() = 0;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  /// Asked once the headers are in, before any room is set aside for the body. If not, the request
  /// is handled without it, and the reply is the connection's last.
  virtual bool wants_body(const HttpRequest& head) const = 0;
  virtual void handle(HttpRequest request, std::shared_ptr<Responder> responder) = 0;
  /// For bytes that are not a request, or are past a limit. `head` is as much as could be read.
  virtual void refuse(HttpRequest head, int status, const std::string& message,
                      std::shared_ptr<Responder> responder) = 0;
};

}  // namespace troupe
