// Responders, behind a real server on loopback.
#include "api/http/http_server.hpp"

#include <algorithm>
#include <future>
#include <stdexcept>

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

/// Sends a request to itself, and hands the test its responder.
class Loopback final : public HttpHandler {
 public:
  ~Loopback() override { close(client_); }

  std::shared_ptr<Responder> request(std::string_view text = "GET / HTTP/1.1\r\n\r\n") {
    const std::string url = server_.url();
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(std::stoi(url.substr(url.rfind(':') + 1))),
                              .sin_addr = {htonl(INADDR_LOOPBACK)}};

    REQUIRE(connect(client_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0);
    send_all(text);
    return arrival_.get_future().get();
  }

  void send_all(std::string_view text) const {
    REQUIRE(send(client_, text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text));
  }

  /// Waits for the reply. Empty if the connection is closed without one.
  std::string read_start() const {
    std::string text(12, ' ');
    text.resize(std::max<ssize_t>(0, recv(client_, text.data(), text.size(), MSG_WAITALL)));
    return text;
  }

 private:
  bool wants_body(const HttpRequest&) const override { return false; }
  void handle(HttpRequest, std::shared_ptr<Responder> responder) override {
    arrival_.set_value(std::move(responder));
  }
  void refuse(HttpRequest, int, const std::string&, std::shared_ptr<Responder>) override {}

  std::promise<std::shared_ptr<Responder>> arrival_;
  int client_ = socket(AF_INET, SOCK_STREAM, 0);
  HttpServer server_{{.port = 0}, *this};
};

TEST_CASE("a reply sent on the server's thread survives another thread dropping its responder") {
  std::promise<void> sent;
  std::promise<void> dropped;
  Loopback loopback;
  auto responder = loopback.request();
  responder->post(Lane::server, [&, borrowed = responder.get()] {
    borrowed->send({.status = 200});
    sent.set_value();
    dropped.get_future().wait();
  });
  sent.get_future().wait();
  responder.reset();
  dropped.set_value();
  CHECK(loopback.read_start() == "HTTP/1.1 200");
}

TEST_CASE("a client may send all of an unwanted body before it reads a large reply") {
  const std::string large(16 << 20, 'x');
  Loopback loopback;
  loopback.request("GET / HTTP/1.1\r\nContent-Length: 16777216\r\n\r\n")
      ->send({.status = 200, .body = large});
  loopback.send_all(large);
  CHECK(loopback.read_start() == "HTTP/1.1 200");
}

TEST_CASE("a task that throws closes its connection") {
  Loopback loopback;
  const auto responder = loopback.request();
  responder->post(Lane::background, [] { throw std::runtime_error("a test's own failure"); });
  CHECK(loopback.read_start().empty());
}

}  // namespace
}  // namespace troupe
