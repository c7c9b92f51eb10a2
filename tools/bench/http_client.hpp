// Many HTTP requests at once on the caller's thread. A wake-up costs nothing for idle connections.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/time.hpp"

namespace troupe::bench {

struct ClientOptions {
  std::string api_key;
  std::string ca_file;                          ///< Empty trusts the system's authorities.
  Duration timeout = std::chrono::minutes(10);  ///< For a whole request.
};

struct HttpCall {
  std::string url;
  std::string body;  ///< JSON to post. Empty makes a GET.
  /// Gets the body of a reply with status 200. An exception ends the call, as its error.
  std::function<void(std::string_view)> on_bytes;
  /// Comes last, with an empty error if all went well.
  std::function<void(std::string error)> on_end;
};

class HttpClient {
 public:
  /// Throws SetupError for a key that no header can hold.
  explicit HttpClient(const ClientOptions& options);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  void start(HttpCall call);
  /// Waits until something happens, or `longest` at most, and runs the callbacks that are due.
  void poll(Duration longest);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace troupe::bench
