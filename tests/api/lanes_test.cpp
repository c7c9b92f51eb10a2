// The threads that a reply's work runs on, behind a real server on loopback.
#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <numeric>
#include <thread>

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/http_server.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

/// Sends requests to itself, and hands the test their responders.
class Loopback final : public HttpHandler {
 public:
  ~Loopback() override {
    for (const int client : clients_) close(client);
  }

  std::shared_ptr<Responder> request() {
    const std::string url = server_.url();
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(std::stoi(url.substr(url.rfind(':') + 1))),
                              .sin_addr = {htonl(INADDR_LOOPBACK)}};

    const int client = clients_.emplace_back(socket(AF_INET, SOCK_STREAM, 0));
    REQUIRE(connect(client, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0);
    constexpr std::string_view text = "GET / HTTP/1.1\r\n\r\n";
    REQUIRE(write(client, text.data(), text.size()) == std::ssize(text));
    arrivals_.at(clients_.size() - 1).get_future().wait();
    return std::move(responder_);
  }

  /// Waits for the first request's reply. Empty if its connection is closed without one.
  std::string read_start() const {
    std::string text(12, ' ');
    text.resize(
        std::max<ssize_t>(0, recv(clients_.front(), text.data(), text.size(), MSG_WAITALL)));
    return text;
  }

  void stop() { server_.stop(Duration::zero()); }

 private:
  void handle(HttpRequest, std::shared_ptr<Responder> responder) override {
    responder_ = std::move(responder);
    arrivals_.at(num_arrived_++).set_value();
  }
  void refuse(int, const std::string&, std::shared_ptr<Responder>) override {}

  std::array<std::promise<void>, 2> arrivals_;
  std::shared_ptr<Responder> responder_;
  std::size_t num_arrived_ = 0;
  std::vector<int> clients_;
  HttpServer server_{{.port = 0}, *this};
};

/// Holds a lane up from when it is made until `open`.
class Gate {
 public:
  Gate(Responder& responder, Lane lane) {
    const auto reached = std::make_shared<std::promise<void>>();
    responder.post(lane, [reached, opened = opened_.get_future().share()] {
      reached->set_value();
      opened.wait();
    });
    reached->get_future().wait();
  }

  void open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;
};

bool catches_up(Responder& responder, Lane lane) {
  const auto done = std::make_shared<std::promise<void>>();
  responder.post(lane, [done] { done->set_value(); });
  return done->get_future().wait_for(30s) == std::future_status::ready;
}

TEST_CASE("a thread that outruns a lane waits for it") {
  const Lane lane = GENERATE(Lane::server, Lane::background);
  Loopback loopback;
  const auto responder = loopback.request();
  Gate gate(*responder, lane);
  std::atomic<int> num_posted = 0;
  int num_run = 0;
  std::thread engine([&] {
    for (; num_posted < 1000; ++num_posted) responder->post(lane, [&] { ++num_run; });
  });
  while (num_posted < max_tasks_ahead(lane)) std::this_thread::yield();
  std::this_thread::sleep_for(50ms);
  CHECK(num_posted == max_tasks_ahead(lane));
  gate.open();
  engine.join();
  REQUIRE(catches_up(*responder, lane));
  CHECK(num_run == 1000);
}

TEST_CASE("a thread that waits for a lane goes on once the server stops") {
  const Lane lane = GENERATE(Lane::server, Lane::background);
  Loopback loopback;
  const auto responder = loopback.request();
  Gate gate(*responder, lane);
  std::atomic<int> num_posted = 0;
  const auto engine = std::async(std::launch::async, [&] {
    for (; num_posted < 1000; ++num_posted) responder->post(lane, [] {});
  });
  while (num_posted < max_tasks_ahead(lane)) std::this_thread::yield();
  const std::jthread stopper([&] { loopback.stop(); });
  CHECK(engine.wait_for(30s) == std::future_status::ready);
  gate.open();
}

TEST_CASE("long background work holds up its own request, in order, and no other") {
  std::vector<int> order;
  Loopback loopback;
  const auto slow = loopback.request();
  const auto other = loopback.request();
  Gate gate(*slow, Lane::background);
  for (int task = 0; task < 100; ++task)
    slow->post(Lane::background, [&order, task] { order.push_back(task); });
  CHECK(catches_up(*other, Lane::background));
  CHECK(order.empty());
  gate.open();
  REQUIRE(catches_up(*slow, Lane::background));
  std::vector<int> expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(order == expected);
}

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

TEST_CASE("a large body holds up no other lane") {
  Loopback loopback;
  const auto large = loopback.request();
  const auto other = loopback.request();
  Gate gate(*large, Lane::large_body);
  CHECK(catches_up(*other, Lane::server));
  CHECK(catches_up(*other, Lane::background));
  gate.open();
}

}  // namespace
}  // namespace troupe
