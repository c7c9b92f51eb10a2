#include "api/http_connection.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <spdlog/spdlog.h>

#include "api/http_codec.hpp"
#include "core/error.hpp"

namespace troupe {
namespace {

namespace asio = boost::asio;
using Tcp = asio::ip::tcp;
using ErrorCode = boost::system::error_code;

constexpr std::size_t read_size = 4 << 10;
constexpr std::size_t body_read_size = 64 << 10;
/// A body up to this size is copied behind its headers, to go in one write.
constexpr std::size_t max_copied_bytes = 64 << 10;
/// A larger buffer is freed once written, since no limit counts an empty one.
constexpr std::size_t max_kept_bytes = 64 << 10;

/// Lives on the server's thread. Others reach it through a Ticket.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Tcp::socket socket, Site& site)
      : transport_(std::move(socket), site.tls),
        timer_(transport_.executor()),
        site_(site),
        reader_(site.options.max_header_bytes, site.options.max_body_bytes) {}

  void read_request() {
    stage_ = Stage::reading;
    share_ = std::make_shared<BufferShare>(site_.budget);
    close_after(site_.options.client_timeout);
    if (reader_.num_bytes_waiting() == 0) return read_more();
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

  /// No request follows this one. A client may not read its reply until all its body is sent.
  bool discards_input() const { return stage_ != Stage::reading && !framing_.keep_alive; }

  /// A read that began during a reply stays under way, and brings the next request.
  void read_more() {
    if (std::exchange(is_reading_, true)) return;
    const bool is_in_body = discards_input() || reader_.has_head();
    received_.resize(is_in_body ? body_read_size : read_size);
    received_.shrink_to_fit();
    transport_.read_some(asio::buffer(received_), then(&Connection::on_read));
  }

  void on_read(ErrorCode error, std::size_t size) {
    is_reading_ = false;
    if (error && stage_ == Stage::flushing) return;  // The next read meets the same end.
    if (error) return close();
    if (discards_input()) return read_more();
    reader_.feed({received_.data(), size});
    if (stage_ == Stage::reading) return advance_request();
    watch_for_disconnect();
  }

  void advance_request() {
    // The time to send a request runs from its first byte, however long the connection was idle.
    if (!reader_.has_begun()) close_after(site_.options.client_timeout);
    try {
      if (!take_input()) return read_more();
    } catch (const HttpError& error) {
      return refuse(error.status(), error.what());
    } catch (const RequestError& error) {
      return refuse(error.reason() == RejectReason::queue_full ? 503 : 413, error.what());
    }
    site_.handler.handle(reader_.take(), begin_reply());
    watch_for_disconnect();
  }

  /// Says whether the request is ready for the handler.
  bool take_input() {
    using Progress = RequestReader::Progress;
    Progress progress = reader_.advance();
    const bool is_at_body = progress == Progress::head;
    if (is_at_body && !site_.handler.wants_body(reader_.head())) {
      framing_ = reader_.framing();
      framing_.keep_alive = false;
      return true;
    }
    if (is_at_body) progress = reader_.advance();
    // All of it at once if its length is given, so that a refusal comes before it is sent.
    share_->claim(static_cast<std::int64_t>(reader_.body_size()) - share_->size_bytes(),
                  "its body");
    if (progress == Progress::whole) {
      framing_ = reader_.framing();
      return true;
    }
    if (is_at_body && reader_.expects_continue()) {
      pending_ += continue_reply;
      flush();
    }
    return false;
  }

  void refuse(int status, const std::string& message) {
    reader_.take();  // The client may keep the connection open for long.
    framing_ = {};
    site_.handler.refuse(status, message, begin_reply());
  }

  /// A read that ends in an error is the only sign that a client has left. Bytes of a pipelined
  /// request are kept for later, up to a bound.
  void watch_for_disconnect() {
    const bool has_room =
        discards_input() || reader_.num_bytes_waiting() <= site_.options.max_header_bytes;
    if (stage_ == Stage::replying && has_room) read_more();
  }

  std::shared_ptr<Responder> begin_reply();

  void send(HttpReply reply) {
    pending_ += reply_head(reply, framing_, reply.body.size());
    if (framing_.omits_body) return end_reply();
    if (reply.body.size() > max_copied_bytes) flush();
    pending_ = pending_.empty() ? std::move(reply.body) : std::move(pending_) + reply.body;
    end_reply();
  }

  void begin_stream(const HttpReply& head) {
    framing_.keep_alive = framing_.keep_alive && framing_.can_chunk;
    is_stream_ = true;
    pending_ += reply_head(head, framing_, std::nullopt);
    flush();
  }

  void write(std::string_view data) {
    if (data.empty()) return;
    if (is_left_unread()) {
      spdlog::warn("closing a stream whose client left over {} bytes unread (--max-unread-bytes)",
                   site_.options.max_unread_bytes);
      return close();
    }
    append_chunk(pending_, data, framing_);
    flush();
    site_.backlogs.trim(std::chrono::steady_clock::now());
  }

  /// A burst can pass the limit faster than any client reads, so one that is reading gets leeway.
  bool is_left_unread() const {
    const std::uint64_t limit = site_.options.max_unread_bytes;
    if (pending_.size() <= limit) return false;
    return pending_.size() / 8 > limit ||
           std::chrono::steady_clock::now() - last_write_ > Backlogs::tolerated_lag;
  }

  void cut_off() {
    spdlog::warn(
        "closing the stream that is furthest behind, since clients have left over {} bytes unread "
        "in all (--max-buffered-bytes)",
        site_.options.max_buffered_bytes);
    close();
  }

  void end_stream() {
    append_chunk(pending_, "", framing_);
    end_reply();
  }

  void end_reply() {
    stage_ = Stage::flushing;
    on_disconnect_ = nullptr;
    close_after(site_.options.client_timeout);
    flush();
    conclude_if_written();
  }

  /// Follows every change to `pending_`, and the end of `writing_`.
  void flush() {
    if (!pending_.empty() && !pending_since_) pending_since_ = std::chrono::steady_clock::now();
    if (writing_.empty() && !pending_.empty()) {
      writing_.swap(pending_);
      writing_since_ = *std::exchange(pending_since_, std::nullopt);
      write_more();
    }
    if (is_stream_)
      site_.backlogs.set(backlog_, std::ssize(writing_) + std::ssize(pending_), writing_since_);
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
    if (writing_.capacity() > max_kept_bytes) writing_.shrink_to_fit();
    flush();
    conclude_if_written();
  }

  void conclude_if_written() {
    if (stage_ != Stage::flushing || !writing_.empty()) return;
    --site_.num_replies_under_way;
    writing_.shrink_to_fit();
    pending_.shrink_to_fit();
    share_.reset();
    is_stream_ = false;
    if (framing_.keep_alive) return read_request();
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
    if (stage_ == Stage::flushing || (stage_ == Stage::reading && reader_.has_begun())) {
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
    site_.backlogs.set(backlog_, 0);
    if (on_disconnect_) std::exchange(on_disconnect_, nullptr)();
  }

  Transport transport_;
  asio::steady_timer timer_;
  Site& site_;
  Stage stage_ = Stage::reading;
  std::uint64_t num_requests_ = 0;
  std::shared_ptr<BufferShare> share_;
  std::string received_;  ///< With the socket, while the reader may work on what came before.
  RequestReader reader_;
  Framing framing_;
  bool is_reading_ = false;
  bool is_stream_ = false;
  std::string writing_;      ///< With the socket.
  TimePoint writing_since_;  ///< When its first byte was ready.
  std::size_t num_written_ = 0;
  TimePoint last_write_;
  std::string pending_;  ///< Gathers meanwhile, so a busy stream takes fewer system calls.
  std::optional<TimePoint> pending_since_;
  Backlogs::Entry backlog_{[this] { cut_off(); }};
  std::function<void()> on_disconnect_;
};

/// Carries calls to the server's thread, and drops those that outlive the request that they are
/// for.
class Connection::Ticket final : public Responder {
 public:
  explicit Ticket(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)),
        executor_(connection_->transport_.executor()),
        number_(connection_->num_requests_),
        share_(connection_->share_),
        queue_(connection_->site_.lanes,
               [connection = connection_](const std::exception_ptr& error) {
                 connection->guard([&] { std::rethrow_exception(error); });
               }) {}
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

  void post(Lane lane, std::function<void()> task) override { queue_.post(lane, std::move(task)); }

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
  LaneQueue queue_;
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
