// A minimal HTTP server on a loopback address, for answers that a real one would refuse to give.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <thread>
#include <utility>

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/support/check.hpp"

namespace troupe::test {

struct HttpRequest {
  std::string text;

  bool is_head() const { return text.starts_with("HEAD "); }
  std::string path() const { return between(" ", " "); }
  std::string header(const std::string& name) const { return between("\r\n" + name + ": ", "\r"); }

  std::string between(const std::string& before, const std::string& after) const {
    const auto found = text.find(before);
    if (found == std::string::npos) return {};
    const auto start = found + before.size();
    return text.substr(start, text.find(after, start) - start);
  }
};

struct HttpResponse {
  int status = 0;                              ///< 0 hangs up without an answer.
  std::map<std::string, std::string> headers;  ///< An empty one is left out.
  std::string body;  ///< May be shorter than a Content-Length among the headers.
};

class LoopbackServer {
 public:
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  LoopbackServer(const char* host, Handler handler)
      : handler_(std::move(handler)), listener_(::socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {::inet_addr(host)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    TROUPE_CHECK(::bind(listener_, generic, size) == 0 && ::listen(listener_, 16) == 0);
    TROUPE_CHECK(::getsockname(listener_, generic, &size) == 0);
    url_ = fmt::format("http://{}:{}", host, ntohs(address.sin_port));
    thread_ = std::thread([this] { serve(); });
  }
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer() {
    ::shutdown(listener_, SHUT_RDWR);
    thread_.join();
    ::close(listener_);
  }

  const std::string& url() const { return url_; }

 private:
  void serve() {
    for (int peer = 0; (peer = ::accept(listener_, nullptr, nullptr)) >= 0; ::close(peer)) {
      HttpRequest request;
      char byte = 0;
      while (!request.text.ends_with("\r\n\r\n") && ::read(peer, &byte, 1) == 1)
        request.text += byte;
      const std::string answer = answer_to(request);
      ::send(peer, answer.data(), answer.size(), MSG_NOSIGNAL);
    }
  }

  std::string answer_to(const HttpRequest& request) const {
    HttpResponse response = handler_(request);
    if (response.status == 0) return {};
    response.headers.emplace("Content-Length", std::to_string(response.body.size()));
    std::string text = fmt::format("HTTP/1.1 {} -\r\nConnection: close\r\n", response.status);
    for (const auto& [name, value] : response.headers) {
      if (!value.empty()) text += fmt::format("{}: {}\r\n", name, value);
    }
    return text + "\r\n" + (request.is_head() ? "" : response.body);
  }

  Handler handler_;
  int listener_;
  std::string url_;
  std::thread thread_;
};

}  // namespace troupe::test
