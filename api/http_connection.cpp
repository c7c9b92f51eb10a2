#include "api/http_connection.hpp"

#include <array>
#include <optional>
#include <sstream>
#include <thread>

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/string.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "core/error.hpp"

namespace troupe {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Tcp = asio::ip::tcp;
using ErrorCode = boost::system::error_code;

constexpr std::size_t read_size = 4 << 10;
constexpr std::size_t body_read_size = 64 << 10;
/// A body up to this size is copied behind its headers, to go in one write.
constexpr std::size_t max_copied_bytes = 64 << 10;

HttpRequest convert(http::request<http::string_body> message) {
  const std::string_view target = message.target();
  const std::size_t mark = target.find('?');
  HttpRequest request{
      .method = std::string(message.method_string()),
      .path = std::string(target.substr(0, mark)),
      .query = mark == std::string_view::npos ? "" : std::string(target.substr(mark + 1)),
      .body = std::move(message.body()),
      .arrival = std::chrono::steady_clock::now()};
  for (const auto& field : message) {
    std::string name(field.name_string());
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
    request.headers.emplace_back(std::move(name), field.value());
  }
  return request;
}

/// Lives on the server's thread. Others reach it through a Ticket.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Tcp::socket socket, Site& site)
      : transport_(std::move(socket), site.tls), timer_(transport_.executor()), site_(site) {}

  void read_request() {
    stage_ = Stage::reading;
    share_ = std::make_shared<BufferShare>(site_.budget);
    parser_.emplace();
    parser_->body_limit(site_.options.max_body_bytes);
    parser_->header_limit(site_.options.max_header_bytes);
    close_after(site_.options.client_timeout);
    if (input_.size() == 0) return read_more();
    advance_request();
  }

 private:
  class Ticket;

  enum class Stage : std::uint8_t {
    reading,
    replying,
    flushing,   ///< The reply is complete but not yet written.
    lingering,  ///< Discards input, since closing on unread bytes could reset the reply away.
    closed,
  };

  /// A completion handler that keeps the connection alive, and is skipped once it has closed.
  Transport::Handler then(void (Connection::*next)(ErrorCode, std::size_t)) {
    return [self = shared_from_this(), next](ErrorCode error, std::size_t size) {
      if (self->stage_ != Stage::closed) self->guard([&] { ((*self).*next)(error, size); });
    };
  }

  void guard(const std::function<void()>& task) {
    try {
      task();
    } catch (const std::exception& error) {
      spdlog::error("closing a connection after an internal error: {}", error.what());
      close();
    }
  }

  /// A read that began during a reply stays under way, and brings the next request.
  void read_more() {
    if (std::exchange(is_reading_, true)) return;
    const bool is_in_body = stage_ != Stage::replying && parser_->is_header_done();
    received_.resize(is_in_body ? body_read_size : read_size);
    received_.shrink_to_fit();
    transport_.read_some(asio::buffer(received_), then(&Connection::on_read));
  }

  void on_read(ErrorCode error, std::size_t size) {
    is_reading_ = false;
    if (error && stage_ == Stage::flushing) return;  // The next read meets the same end.
    if (error) return close();
    if (stage_ == Stage::lingering) return read_more();
    input_.commit(asio::buffer_copy(input_.prepare(size), asio::buffer(received_, size)));
    if (stage_ == Stage::reading) return advance_request();
    watch_for_disconnect();
  }

  void advance_request() {
    // The time to send a request runs from its first byte, however long the connection was idle.
    if (!parser_->got_some()) close_after(site_.options.client_timeout);
    const bool had_header = parser_->is_header_done();
    if (const ErrorCode fault = parse()) return refuse(fault);
    try {
      claim_body();
    } catch (const RequestError& error) {
      return refuse(error.reason() == RejectReason::queue_full ? 503 : 413, error.what());
    }
    if (parser_->is_done()) return dispatch();
    if (!had_header && parser_->is_header_done() &&
        boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
      pending_ += "HTTP/1.1 100 Continue\r\n\r\n";
      flush();
    }
    read_more();
  }

  /// Beast's own read loop bounds neither a chunk's first line nor trailers, and throws past its
  /// callers on a field of over 64 KiB.
  ErrorCode parse() {
    ErrorCode error;
    try {
      while (!error && input_.size() > 0 && !parser_->is_done())
        input_.consume(parser_->put(input_.data(), error));
    } catch (const std::length_error&) {
      return http::error::header_limit;
    }
    if (error != http::error::need_more) return error;
    return input_.size() > site_.options.max_header_bytes ? http::error::header_limit : ErrorCode();
  }

  /// All of it at once if its length is given, so that a refusal comes before it is sent.
  void claim_body() {
    if (!parser_->is_header_done()) return;
    const auto size = parser_->content_length().value_or(parser_->get().body().size());
    share_->claim(static_cast<std::int64_t>(size) - share_->size_bytes(), "its body");
  }

  void dispatch() {
    auto message = parser_->release();
    keep_alive_ = message.keep_alive();
    can_chunk_ = message.version() >= 11;
    is_head_request_ = message.method() == http::verb::head;
    site_.handler.handle(convert(std::move(message)), begin_reply());
    watch_for_disconnect();
  }

  void refuse(ErrorCode error) {
    int status = 400;
    std::string message = "the request is not valid HTTP: " + error.message();
    if (error == http::error::body_limit) {
      status = 413;
      message = fmt::format("the request's body is over the limit of {} bytes (--max-body-bytes)",
                            site_.options.max_body_bytes);
    } else if (error == http::error::header_limit) {
      status = 431;
      message =
          fmt::format("the request's headers are over the limit of {} bytes (--max-header-bytes)",
                      site_.options.max_header_bytes);
    }
    refuse(status, message);
  }

  void refuse(int status, const std::string& message) {
    parser_->release();  // The client may keep the connection open for long.
    keep_alive_ = is_head_request_ = false;
    site_.handler.refuse(status, message, begin_reply());
  }

  /// A read that ends in an error is the only sign that a client has left. Bytes of a pipelined
  /// request are kept for later, up to a bound.
  void watch_for_disconnect() {
    if (stage_ == Stage::replying && input_.size() <= site_.options.max_header_bytes) read_more();
  }

  std::shared_ptr<Responder> begin_reply();

  void send(HttpReply reply) {
    write_head(reply, reply.body.size());
    if (is_head_request_) return end_reply();
    if (reply.body.size() > max_copied_bytes) flush();
    pending_ = pending_.empty() ? std::move(reply.body) : std::move(pending_) + reply.body;
    end_reply();
  }

  void begin_stream(const HttpReply& head) {
    keep_alive_ = keep_alive_ && can_chunk_;
    write_head(head, std::nullopt);
    flush();
  }

  void write(std::string_view data) {
    if (data.empty()) return;
    if (is_left_unread()) {
      spdlog::warn("closing a stream whose client left over {} bytes unread (--max-unread-bytes)",
                   site_.options.max_unread_bytes);
      return close();
    }
    if (can_chunk_) {
      fmt::format_to(std::back_inserter(pending_), "{:x}\r\n{}\r\n", data.size(), data);
    } else {
      pending_ += data;
    }
    flush();
  }

  /// A burst can pass the limit faster than any client reads, so one that is reading gets leeway.
  bool is_left_unread() const {
    const std::uint64_t limit = site_.options.max_unread_bytes;
    if (pending_.size() <= limit) return false;
    return pending_.size() / 8 > limit ||
           std::chrono::steady_clock::now() - last_write_ > std::chrono::seconds(1);
  }

  void end_stream() {
    if (can_chunk_) pending_ += "0\r\n\r\n";
    end_reply();
  }

  void write_head(const HttpReply& reply, std::optional<std::size_t> body_size) {
    http::response<http::empty_body> head(static_cast<http::status>(reply.status),
                                          can_chunk_ ? 11 : 10);
    if (!reply.content_type.empty()) head.set(http::field::content_type, reply.content_type);
    for (const auto& [name, value] : reply.headers) head.set(name, value);
    head.keep_alive(keep_alive_);
    if (body_size) head.content_length(*body_size);
    if (!body_size && can_chunk_) head.chunked(true);
    std::ostringstream text;
    text << head.base();
    pending_ += text.view();
  }

  void end_reply() {
    stage_ = Stage::flushing;
    on_disconnect_ = nullptr;
    close_after(site_.options.client_timeout);
    flush();
    conclude_if_written();
  }

  void flush() {
    if (!writing_.empty() || pending_.empty()) return;
    writing_.swap(pending_);
    write_more();
  }

  void write_more() {
    last_write_ = std::chrono::steady_clock::now();
    transport_.write_some(asio::buffer(writing_) + num_written_, then(&Connection::on_written));
  }

  void on_written(ErrorCode error, std::size_t size) {
    if (error) return close();
    if (stage_ == Stage::flushing) close_after(site_.options.client_timeout);
    num_written_ += size;
    if (num_written_ < writing_.size()) return write_more();
    num_written_ = 0;
    writing_.clear();
    flush();
    conclude_if_written();
  }

  void conclude_if_written() {
    if (stage_ != Stage::flushing || !writing_.empty()) return;
    --site_.num_replies_under_way;
    writing_.shrink_to_fit();
    pending_.shrink_to_fit();
    share_.reset();
    if (keep_alive_) return read_request();
    stage_ = Stage::lingering;
    transport_.end_output();
    read_more();
  }

  void close_after(Duration timeout) {
    timer_.expires_after(timeout);
    timer_.async_wait([self = shared_from_this()](ErrorCode error) {
      // A timer that had already fired cannot be cancelled, so look at the state too.
      const bool has_expired = self->timer_.expiry() <= std::chrono::steady_clock::now();
      if (!error && has_expired && self->stage_ != Stage::replying) self->time_out();
    });
  }

  void time_out() {
    if (stage_ == Stage::flushing || (stage_ == Stage::reading && parser_->got_some())) {
      spdlog::warn("closing a connection whose client took over {} s to {} (--client-timeout)",
                   to_seconds(site_.options.client_timeout),
                   stage_ == Stage::reading ? "send its request" : "read more of its reply");
    }
    close();
  }

  void close() {
    if (stage_ == Stage::replying || stage_ == Stage::flushing) --site_.num_replies_under_way;
    stage_ = Stage::closed;
    timer_.cancel();
    transport_.close();
    if (on_disconnect_) std::exchange(on_disconnect_, nullptr)();
  }

  Transport transport_;
  asio::steady_timer timer_;
  Site& site_;
  Stage stage_ = Stage::reading;
  std::uint64_t num_requests_ = 0;
  std::shared_ptr<BufferShare> share_;
  std::string received_;  ///< With the socket, while the parser may work on `input_`.
  boost::beast::flat_buffer input_;
  std::optional<http::request_parser<http::string_body>> parser_;
  bool keep_alive_ = false;
  bool can_chunk_ = true;
  bool is_head_request_ = false;
  bool is_reading_ = false;
  std::string writing_;  ///< With the socket.
  std::size_t num_written_ = 0;
  TimePoint last_write_;
  std::string pending_;  ///< Gathers meanwhile, so a busy stream takes fewer system calls.
  std::function<void()> on_disconnect_;
  std::array<std::atomic<int>, 3> num_tasks_queued_{};  ///< By lane.
};

/// Carries calls to the server's thread, and drops those that outlive the request that they are
/// for.
class Connection::Ticket final : public Responder {
 public:
  explicit Ticket(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)),
        executor_(connection_->transport_.executor()),
        number_(connection_->num_requests_),
        share_(connection_->share_) {}
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out.
  ~Ticket() override {
    while_replying([](Connection& connection) { connection.close(); });
  }

  void send(HttpReply reply) override {
    while_replying([reply = std::move(reply)](Connection& connection) mutable {
      connection.send(std::move(reply));
    });
  }
  void begin_stream(HttpReply head) override {
    while_replying(
        [head = std::move(head)](Connection& connection) { connection.begin_stream(head); });
  }
  void write(std::string data) override {
    while_replying([data = std::move(data)](Connection& connection) { connection.write(data); });
  }
  void end_stream() override {
    while_replying([](Connection& connection) { connection.end_stream(); });
  }

  void on_disconnect(std::function<void()> callback) override {
    asio::post(executor_,
               [connection = connection_, number = number_, callback = std::move(callback)] {
                 if (connection->num_requests_ != number) return;
                 if (connection->stage_ == Stage::replying) connection->on_disconnect_ = callback;
                 if (connection->stage_ == Stage::closed) callback();
               });
  }

  void post(Lane lane, std::function<void()> task) override {
    std::atomic<int>& num_queued = connection_->num_tasks_queued_.at(static_cast<int>(lane));
    const int limit = max_tasks_ahead(lane);
    Site& site = connection_->site_;
    if (num_queued >= limit && std::this_thread::get_id() != server_thread_) {
      std::unique_lock lock(site.room_mutex);
      site.room_changed.wait(lock, [&] { return num_queued < limit || site.has_stopped; });
    }
    if (site.has_stopped) return;
    ++num_queued;
    auto guarded = [connection = connection_, executor = executor_, task = std::move(task),
                    &num_queued, limit] {
      if (num_queued-- == limit) connection->site_.wake_posters();
      try {
        if (!connection->site_.has_stopped) task();
      } catch (const std::exception&) {
        asio::post(executor, [connection, error = std::current_exception()] {
          connection->guard([&] { std::rethrow_exception(error); });
        });
      }
    };
    if (lane == Lane::background) return asio::post(background_, std::move(guarded));
    if (lane == Lane::server) return asio::post(executor_, std::move(guarded));
    asio::post(site.large_body, std::move(guarded));
  }

  BufferShare& share() override { return *share_; }

 private:
  /// Always by the queue, so that calls keep their order whichever threads make them.
  template <class Action>
  void while_replying(Action action) {
    asio::post(executor_,
               [connection = connection_, number = number_, action = std::move(action)]() mutable {
                 if (connection->num_requests_ != number || connection->stage_ != Stage::replying)
                   return;
                 connection->guard([&] { action(*connection); });
               });
  }

  std::shared_ptr<Connection> connection_;
  asio::any_io_executor executor_;
  std::uint64_t number_;
  std::shared_ptr<BufferShare> share_;
  std::thread::id server_thread_ = std::this_thread::get_id();
  asio::strand<asio::thread_pool::executor_type> background_ =
      asio::make_strand(connection_->site_.background);
};

std::shared_ptr<Responder> Connection::begin_reply() {
  stage_ = Stage::replying;
  timer_.cancel();
  ++num_requests_;
  ++site_.num_replies_under_way;
  return std::make_shared<Ticket>(shared_from_this());
}

}  // namespace

void serve_connection(Tcp::socket socket, Site& site) {
  std::make_shared<Connection>(std::move(socket), site)->read_request();
}

}  // namespace troupe
