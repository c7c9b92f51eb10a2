#include "api/http/http_connection.hpp"

#include <boost/asio/post.hpp>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "api/http/ticket.hpp"
#include "core/error.hpp"

namespace troupe {
namespace {

constexpr std::size_t read_size = 4 << 10;
constexpr std::size_t body_read_size = 64 << 10;
/// A body up to this size is copied behind its headers, to go in one write.
constexpr std::size_t max_copied_bytes = 64 << 10;
/// How long an idle connection is safe when descriptors are short. One that has yet to send its
/// first request gets longer, since clients retry only on a connection that they have used.
constexpr std::chrono::milliseconds short_grace{100};
constexpr std::chrono::seconds long_grace{1};

}  // namespace

void Connection::serve(Socket socket, Site& site, Seat seat) {
  const auto connection = std::make_shared<Connection>(std::move(socket), site, seat);
  connection->guard([&] { connection->read_request(); });
}

Connection::Connection(Socket socket, Site& site, Seat seat)
    : transport_(std::move(socket), site.tls),
      deadline_(transport_.executor()),
      recount_(transport_.executor()),
      site_(site),
      is_on_reserve_(seat == Seat::reserve),
      seat_([this] { close(); }),
      reader_(site.options.max_header_bytes, site.options.max_body_bytes) {
  ++site_.num_connections;
}

/// A completion handler that keeps the connection alive, and is skipped once it has closed.
Transport::Handler Connection::then(void (Connection::*next)(boost::system::error_code,
                                                             std::size_t)) {
  return [self = shared_from_this(), next](boost::system::error_code error, std::size_t size) {
    if (self->stage_ != Stage::closed) self->guard([&] { ((*self).*next)(error, size); });
  };
}

void Connection::guard(const std::function<void()>& task) {
  try {
    task();
  } catch (const std::exception& error) {
    spdlog::error("closing a connection after an internal error: {}", error.what());
    cut_off(fmt::format("an internal error closed the connection: {}", error.what()));
  }
}

void Connection::read_request() {
  stage_ = Stage::reading;
  is_streaming_ = false;
  share_ = std::make_shared<BufferShare>(site_.budget, [&site = site_, weak = weak_from_this()] {
    boost::asio::post(site.lanes.context(), [weak] {
      if (const auto self = weak.lock()) self->guard([&] { self->heed_eviction(); });
    });
  });
  restart_timeout();
  offer_seat_after(num_requests_ > 0 || is_on_reserve_ ? short_grace : long_grace);
  if (reader_.num_bytes_waiting() == 0) return read_more();
  advance_request();
}

/// No request follows this one. A client may not read its reply until all its body is sent.
bool Connection::discards_input() const {
  return stage_ != Stage::reading && !framing_.keep_alive;
}

/// A read that began during a reply stays under way, and brings the next request.
void Connection::read_more() {
  if (std::exchange(is_reading_, true)) return;
  const bool is_in_body = discards_input() || reader_.has_head();
  received_.resize(is_in_body ? body_read_size : read_size);
  received_.shrink_to_fit();
  transport_.read_some(boost::asio::buffer(received_), then(&Connection::on_read));
}

void Connection::on_read(boost::system::error_code error, std::size_t size) {
  is_reading_ = false;
  if (error && stage_ == Stage::flushing) return;  // The next read meets the same end.
  if (error) return close();
  if (discards_input()) return read_more();
  reader_.feed({received_.data(), size});
  if (stage_ == Stage::reading) return advance_request();
  watch_for_disconnect();
}

void Connection::advance_request() {
  const bool had_begun = reader_.has_begun();
  try {
    if (!take_input()) {
      // The time to send a request runs from its first byte, however long the connection was idle.
      if (!had_begun && reader_.has_begun()) restart_timeout();
      if (reader_.has_begun() && !is_on_reserve_) site_.descriptors.set_busy(seat_);
      return read_more();
    }
  } catch (const HttpError& error) {
    return refuse(error.status(), error.what());
  } catch (const RequestError& error) {
    return refuse(error.reason() == RejectReason::queue_full ? 503 : 413, error.what());
  } catch (const std::bad_alloc&) {
    spdlog::error("cannot read a request: out of memory");
    return refuse(503, "the server has not enough memory to read this request");
  }
  HttpRequest request = reader_.take();
  request.is_on_reserve = is_on_reserve_;
  site_.handler.handle(std::move(request), begin_reply());
  watch_for_disconnect();
}

/// Says whether the request is ready for the handler.
bool Connection::take_input() {
  using Progress = RequestReader::Progress;
  Progress progress = reader_.advance();
  const bool is_at_body = progress == Progress::head;
  if (is_at_body && (is_on_reserve_ || !site_.handler.wants_body(reader_.head()))) {
    framing_ = reader_.framing();
    framing_.keep_alive = false;
    return true;
  }
  if (is_at_body) progress = reader_.advance();
  // All of it at once if its length is given, so that a refusal comes before it is sent.
  share_->claim(static_cast<std::int64_t>(reader_.body_size()) - share_->size_bytes(), "its body");
  if (progress == Progress::whole) {
    framing_ = reader_.framing();
    return true;
  }
  if (is_at_body && reader_.expects_continue()) {
    outbox_.pending() += continue_reply;
    flush();
  }
  return false;
}

void Connection::refuse(int status, const std::string& message) {
  framing_ = {};
  site_.handler.refuse(reader_.abandon(), status, message, begin_reply());
}

/// A read that ends in an error is the only sign that a client has left. Bytes of a pipelined
/// request are kept for later, up to a bound.
void Connection::watch_for_disconnect() {
  const bool has_room =
      discards_input() || reader_.num_bytes_waiting() <= site_.options.max_header_bytes;
  if (stage_ == Stage::replying && has_room) read_more();
}

std::shared_ptr<Responder> Connection::begin_reply() {
  stage_ = Stage::replying;
  deadline_.lift();
  site_.descriptors.set_busy(seat_);
  ++site_.num_replies_under_way;
  return std::make_shared<Ticket>(shared_from_this(), ++num_requests_, share_, site_.lanes);
}

bool Connection::is_replying_to(std::uint64_t request) const {
  return request == num_requests_ && stage_ == Stage::replying;
}

void Connection::on_disconnect(std::uint64_t request, const OnDisconnect& callback) {
  if (is_replying_to(request)) {
    on_disconnect_ = callback;
    heed_eviction();
  } else if (request == num_requests_ && stage_ == Stage::closed) {
    callback(cut_off_cause_);
  }
}

/// A connection that is kept alive has no unread body, so it can be closed without lingering.
void Connection::give_way_if_crowded() {
  if (is_on_reserve_ || site_.descriptors.is_short(std::chrono::steady_clock::now()))
    gives_way_ = std::exchange(framing_.keep_alive, false) && reader_.num_bytes_waiting() == 0;
}

void Connection::send(HttpReply reply) {
  give_way_if_crowded();
  std::string& pending = outbox_.pending();
  pending += reply_head(reply, framing_, reply.body.size());
  if (framing_.omits_body) return end_reply();
  if (reply.body.size() > max_copied_bytes) flush();
  pending = pending.empty() ? std::move(reply.body) : std::move(pending) + reply.body;
  end_reply();
}

void Connection::begin_stream(const HttpReply& head) {
  give_way_if_crowded();
  framing_.keep_alive = framing_.keep_alive && framing_.can_chunk;
  is_streaming_ = true;
  if (share_->eviction()) return heed_eviction();
  outbox_.pending() += reply_head(head, framing_, std::nullopt);
  flush();
  if (site_.options.sse_keep_alive_interval > Duration::zero()) keep_stream_alive();
}

/// The timer is set once an interval, and not for each token. The end of the reply replaces it.
void Connection::keep_stream_alive() {
  const Duration interval = site_.options.sse_keep_alive_interval;
  const Duration silence = std::chrono::steady_clock::now() - outbox_.last_write();
  deadline_.set(silence < interval ? interval - silence : interval, [self = shared_from_this()] {
    if (self->stage_ == Stage::replying) self->guard([&] { self->keep_stream_alive(); });
  });
  if (silence >= interval && outbox_.is_empty()) write(": keep-alive\n\n");
}

void Connection::write(std::string_view data) {
  if (data.empty()) return;
  const TimePoint now = std::chrono::steady_clock::now();
  if (outbox_.is_left_unread(site_.options.max_unread_bytes, now)) {
    spdlog::warn("closing a stream whose client left over {} bytes unread (--max-unread-bytes)",
                 site_.options.max_unread_bytes);
    return cut_off(fmt::format("the client left over {} bytes unread (--max-unread-bytes)",
                               site_.options.max_unread_bytes));
  }
  append_chunk(outbox_.pending(), data, framing_);
  flush();
}

void Connection::end_stream() {
  append_chunk(outbox_.pending(), "", framing_);
  end_reply();
}

void Connection::end_reply() {
  stage_ = Stage::flushing;
  on_disconnect_ = nullptr;
  if (is_on_reserve_) offer_seat_after(short_grace);
  restart_timeout();
  flush();
  conclude_if_written();
}

void Connection::flush() {
  const std::string_view bytes = outbox_.begin_write(std::chrono::steady_clock::now());
  count_unread();
  if (bytes.empty()) return;
  transport_.write_some({bytes.data(), bytes.size()}, then(&Connection::on_written));
}

void Connection::on_written(boost::system::error_code error, std::size_t size) {
  if (error) return close();
  if (stage_ == Stage::flushing) restart_timeout();
  outbox_.end_write(size);
  flush();
  conclude_if_written();
}

void Connection::conclude_if_written() {
  if (stage_ != Stage::flushing || !outbox_.is_empty()) return;
  --site_.num_replies_under_way;
  outbox_.end_reply();
  share_.reset();
  if (framing_.keep_alive) return read_request();
  stage_ = Stage::lingering;
  transport_.end_output();
  if (gives_way_) return close();
  offer_seat_after(is_on_reserve_ ? short_grace : long_grace);
  read_more();
}

void Connection::offer_seat_after(Duration delay) {
  site_.descriptors.set_idle(seat_, std::chrono::steady_clock::now() + delay);
}

void Connection::restart_timeout() {
  deadline_.set(site_.options.client_timeout, [self = shared_from_this()] { self->time_out(); });
}

void Connection::time_out() {
  if (stage_ == Stage::flushing || (stage_ == Stage::reading && reader_.has_begun())) {
    spdlog::warn("closing a connection whose client took over {} s to {} (--client-timeout)",
                 to_seconds(site_.options.client_timeout),
                 stage_ == Stage::reading ? "send its request" : "read more of its reply");
  }
  close();
}

/// A burst does not count, so that a client that keeps up costs no other request its room.
void Connection::count_unread() {
  if (!share_) return;
  const std::int64_t size = outbox_.size_bytes();
  share_->set_unread(outbox_.is_lagging(std::chrono::steady_clock::now()) ? size : 0);
  if (size <= BufferShare::small_bytes || std::exchange(is_recount_due_, true)) return;
  recount_.set(Outbox::tolerated_lag, [self = shared_from_this()] {
    self->is_recount_due_ = false;
    self->guard([&] {
      self->count_unread();
      self->heed_eviction();  // The reply may have been written out after the eviction.
    });
  });
}

/// The client gets 503 if its reply has not begun.
void Connection::heed_eviction() {
  if (!share_ || stage_ == Stage::closed) return;
  const std::optional<RequestError> eviction = share_->eviction();
  if (!eviction) return;
  if (stage_ == Stage::reading) return refuse(503, eviction->what());
  if (stage_ == Stage::replying && !is_streaming_) {
    if (on_disconnect_) std::exchange(on_disconnect_, nullptr)(eviction->what());
  } else if (is_streaming_ || outbox_.size_bytes() > BufferShare::small_bytes) {
    spdlog::warn("closing a connection in the middle of its reply: {}", eviction->what());
    cut_off(eviction->what());
  }
}

void Connection::cut_off(std::string cause) {
  if (stage_ != Stage::closed) cut_off_cause_ = std::move(cause);
  close();
}

void Connection::stop_counting() {
  if (std::exchange(is_counted_, false)) --site_.num_connections;
}

void Connection::close() {
  // A request under way keeps the connection in memory, and so in the count, until it has ended.
  if (stage_ != Stage::replying && stage_ != Stage::closed) stop_counting();
  if (stage_ == Stage::replying || stage_ == Stage::flushing) --site_.num_replies_under_way;
  stage_ = Stage::closed;
  deadline_.lift();
  recount_.lift();
  site_.descriptors.set_busy(seat_);
  transport_.close();
  outbox_.end_reply();
  if (on_disconnect_) std::exchange(on_disconnect_, nullptr)(cut_off_cause_);
}

}  // namespace troupe
