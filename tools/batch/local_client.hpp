// Calls the server's routes inside the process, with no connection.
#pragma once

#include <cstdint>
#include <functional>

#include "api/http/http.hpp"

namespace troupe::batch {

class LocalClient {
 public:
  using OnReply = std::function<void(HttpReply)>;

  /// Each request may hold `max_buffered_bytes`, so none is refused on account of another.
  LocalClient(HttpHandler& handler, std::int64_t max_buffered_bytes)
      : handler_(handler), max_buffered_bytes_(max_buffered_bytes) {}

  /// `on_reply` is called once, on any thread. The reply must not be a stream.
  void send(HttpRequest request, OnReply on_reply);

 private:
  HttpHandler& handler_;
  std::int64_t max_buffered_bytes_;
  Lanes lanes_;
};

}  // namespace troupe::batch
