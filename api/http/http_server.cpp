#include "api/http/http_server.hpp"

#include <algorithm>
#include <thread>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "api/http/http_connection.hpp"
#include "api/http/listener.hpp"

namespace troupe {

namespace asio = boost::asio;
using Tcp = asio::ip::tcp;
using ErrorCode = boost::system::error_code;

class HttpServer::Impl {
 public:
  Impl(const HttpOptions& options, HttpHandler& handler)
      : site_{options, handler}, authority_(start_listening(acceptor_, options)) {
    asio::post(context_, [this] { accept(); });
  }

  std::string url() const { return (site_.tls ? "https://" : "http://") + authority_; }

  void stop(Duration grace) {
    const TimePoint deadline = std::chrono::steady_clock::now() + grace;
    while (site_.num_replies_under_way > 0 && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    site_.lanes.stop();
  }

 private:
  void accept() {
    acceptor_.async_wait(Acceptor::wait_read, [this](ErrorCode error) {
      if (!error) error = seat_client();
      if (!error || error == asio::error::would_block) return accept();
      warn_of(error);
      retry_timer_.expires_after(std::chrono::milliseconds(10));
      retry_timer_.async_wait([this](ErrorCode) { accept(); });
    });
  }

  Seat seat_by_count() const {
    return seat_among(site_.num_connections, site_.options.max_connections);
  }

  /// After an error, the client is still in the kernel's backlog.
  ErrorCode seat_client() {
    const Seat seat = site_.descriptors.make_room(
        [this] { return std::max(next_seat(acceptor_.native_handle()), seat_by_count()); },
        std::chrono::steady_clock::now());
    if (seat == Seat::none) return asio::error::no_descriptors;
    if (seat == Seat::reserve) warn_of(asio::error::no_descriptors);
    try {
      ErrorCode error;
      Socket socket = acceptor_.accept(error);
      if (error) return error;
      std::ignore = socket.set_option(Tcp::no_delay(true), error);  // A token is sent at once.
      Connection::serve(std::move(socket), site_, seat);
    } catch (const std::exception& failure) {
      spdlog::warn("cannot serve a connection: {}", failure.what());
    }
    return {};
  }

  void warn_of(ErrorCode error) {
    const TimePoint now = std::chrono::steady_clock::now();
    if (now < next_warning_) return;
    next_warning_ = now + std::chrono::seconds(10);
    if (error != asio::error::no_descriptors)
      return spdlog::warn("cannot accept a connection: {}", error.message());
    spdlog::warn(
        "cannot accept a connection: {}; if that lasts, new clients get 503, but probes are "
        "answered",
        seat_by_count() == Seat::ordinary
            ? error.message() + " (ulimit -Hn)"
            : fmt::format("the limit is {} (--max-connections)", site_.options.max_connections));
  }

  Site site_;
  asio::io_context& context_ = site_.lanes.context();
  Acceptor acceptor_{context_};
  asio::steady_timer retry_timer_{context_};
  TimePoint next_warning_;
  std::string authority_;
};

void check_http_options(const HttpOptions& options) {
  load_tls_context(options.ssl_certfile, options.ssl_keyfile);
}

HttpServer::HttpServer(const HttpOptions& options, HttpHandler& handler)
    : impl_(std::make_unique<Impl>(options, handler)) {}

HttpServer::~HttpServer() {
  stop(Duration::zero());
}

std::string HttpServer::url() const {
  return impl_->url();
}

void HttpServer::stop(Duration grace) {
  impl_->stop(grace);
}

}  // namespace troupe
