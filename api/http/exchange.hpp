// One HTTP request and its reply, which is counted in the metrics as it goes out.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <boost/json/fwd.hpp>

#include "api/http/http.hpp"
#include "core/error.hpp"

namespace troupe {

/// OpenAI's `{"error": {...}}`.
boost::json::object error_object(int status, std::string_view message, std::string_view field = {});

/// Makes the body of a refusal from its status, its message, and the field at fault, if any.
using ErrorForm = boost::json::object (*)(int, std::string_view, std::string_view);

/// For a reply that the system has no memory for. It logs the cause.
RequestError no_memory_for_reply();

/// Any thread may use it, one at a time.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  /// Told the reply's status just before it is sent, and the error if it is a refusal, or else
  /// null. It may add headers.
  using BeforeReply = std::function<void(Exchange&, int, const RequestError*)>;

  Exchange(HttpRequest request, std::shared_ptr<Responder> responder, BeforeReply before_reply);

  const HttpRequest& request() const { return request_; }
  Responder& responder() const { return *responder_; }
  /// Parses the body and frees it. Throws RequestError unless it is a JSON object.
  boost::json::object take_json_body(int max_nesting);

  /// What the client calls the request, in `X-Request-Id` or else in the body. It may be empty.
  std::string_view client_id() const;
  /// For the log and the record of a refusal: `client_id`, or else one that is made up once.
  std::string id();
  /// From here on the engine counts how the request ends.
  void mark_submitted() { is_submitted_ = true; }
  bool is_submitted() const { return is_submitted_; }

  void set_error_form(ErrorForm form) { error_form_ = form; }
  void add_header(std::string name, std::string value);
  void send(int status, std::string content_type, std::string body);
  void send_json(const boost::json::value& body, int status = 200);
  /// Sends what `write` makes, or 503 if the system has no memory for it.
  void send_written(const std::function<std::string()>& write,
                    std::string content_type = "application/json");
  /// Writes a JSON reply on the lane that suits about `num_bytes`, and not on the caller's thread.
  /// Sends an error instead if there is no room to hold it.
  void send_json_later(std::int64_t num_bytes, std::function<std::string()> write);
  void send_error(int status, std::string_view message, std::string_view field = {});
  void send_error(const RequestError& error);
  void send_error(int status, const RequestError& error);

  void begin_event_stream();

 private:
  void send_reply(HttpReply reply, const RequestError* error);

  HttpRequest request_;
  std::shared_ptr<Responder> responder_;
  BeforeReply before_reply_;
  ErrorForm error_form_ = error_object;
  Headers headers_;
  std::string id_in_body_;
  std::string made_id_;
  bool is_submitted_ = false;
};

}  // namespace troupe
