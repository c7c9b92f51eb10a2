// HTTP/1 as bytes: requests read from them, and replies written as them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "api/http/http.hpp"

namespace troupe {

/// What a request says of how its reply is to be sent.
struct Framing {
  bool keep_alive = false;
  bool can_chunk = true;
  bool omits_body = false;
};

/// Bytes that are not a request, or are past a limit.
class HttpError : public std::runtime_error {
 public:
  HttpError(int status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  int status() const { return status_; }

 private:
  int status_;
};

/// Reads one connection's requests, one after another.
class RequestReader {
 public:
  enum class Progress : std::uint8_t {
    more,   ///< It needs more bytes.
    head,   ///< The headers have just ended. Nothing of the body that follows has been stored.
    whole,  ///< The request has ended.
  };

  RequestReader(std::uint32_t max_header_bytes, std::uint64_t max_body_bytes);
  RequestReader(const RequestReader&) = delete;
  RequestReader& operator=(const RequestReader&) = delete;
  ~RequestReader();

  void feed(std::string_view bytes);
  /// Goes on through the bytes that were fed. Throws HttpError.
  Progress advance();
  /// The request, with what has come of its body. The next one starts where this stopped.
  HttpRequest take();
  /// Frees a request that is refused, and gives as much of its head as was understood.
  HttpRequest abandon();

  std::size_t num_bytes_waiting() const;
  bool has_begun() const;
  bool has_head() const;
  /// All of the body if its length is given, and else what has come.
  std::uint64_t body_size() const;

  // These need the head.
  const HttpRequest& head() const;
  Framing framing() const;
  bool expects_continue() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

inline constexpr std::string_view continue_reply = "HTTP/1.1 100 Continue\r\n\r\n";

/// The status line and the headers. A stream has no `body_size`.
std::string reply_head(const HttpReply& reply, Framing framing,
                       std::optional<std::size_t> body_size);

/// More of a stream's body. Empty `data` ends it.
void append_chunk(std::string& out, std::string_view data, Framing framing);

}  // namespace troupe
