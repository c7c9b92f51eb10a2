// An HTTP/1.1 server on one thread of its own.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "api/http/http.hpp"

namespace troupe {

struct HttpOptions {
  std::string host = "127.0.0.1";
  std::uint16_t port = 8000;  ///< 0 takes any free port.
  std::string uds;  ///< Unless empty, the path of a Unix socket, in place of the host and port.
  std::string ssl_certfile;  ///< Empty serves plain HTTP.
  std::string ssl_keyfile;
  std::uint64_t max_body_bytes = 16 << 20;
  std::uint32_t max_header_bytes = 64 << 10;
  int max_connections = 0;                      ///< 0 leaves it to the limit on descriptors.
  std::int64_t max_buffered_bytes = 512 << 20;  ///< Of the `BufferBudget`.
  std::uint64_t max_unread_bytes = 8 << 20;     ///< Of a stream, before its connection is closed.
  /// The time that a client has to send a request, or to read more of a finished reply.
  Duration client_timeout = std::chrono::seconds(60);
  /// The silence after which a stream gets a comment, lest a proxy close it. Zero sends none.
  Duration sse_keep_alive_interval = std::chrono::seconds(10);
};

/// Checks what it can without listening. Throws SetupError.
void check_http_options(const HttpOptions& options);

class HttpServer {
 public:
  /// Binds the port and starts serving. Throws SetupError. With TLS the program must ignore
  /// SIGPIPE, which OpenSSL raises when it writes to a client that has gone.
  HttpServer(const HttpOptions& options, HttpHandler& handler);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  /// Such as "http://127.0.0.1:8000".
  std::string url() const;

  /// Gives replies under way up to `grace` to be written. The handler is not called afterwards.
  void stop(Duration grace);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace troupe
