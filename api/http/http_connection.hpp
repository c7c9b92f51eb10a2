// One client's connection: its requests, one after another, and their replies.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "api/http/deadline.hpp"
#include "api/http/http_codec.hpp"
#include "api/http/outbox.hpp"
#include "api/http/site.hpp"

namespace troupe {

/// Lives on the server's thread. Other threads reach it through a Ticket.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  /// Returns at once. The connection keeps itself alive until it closes.
  static void serve(Socket socket, Site& site, Seat seat);

  Connection(Socket socket, Site& site, Seat seat);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { stop_counting(); }

  // A request is known by its number on the connection.
  bool is_replying_to(std::uint64_t request) const;
  /// As `Responder::on_disconnect`.
  void on_disconnect(std::uint64_t request, const OnDisconnect& callback);

  // As Responder's, for the request that it is replying to.
  void send(HttpReply reply);
  void begin_stream(const HttpReply& head);
  void write(std::string_view data);
  void end_stream();

  /// Closes the connection if the task throws.
  void guard(const std::function<void()>& task);
  void close();

 private:
  enum class Stage : std::uint8_t {
    reading,
    replying,
    flushing,   ///< The reply is complete but not yet written.
    lingering,  ///< Discards input, since closing on unread bytes could reset the reply away.
    closed,
  };

  Transport::Handler then(void (Connection::*next)(boost::system::error_code, std::size_t));

  void read_request();
  bool discards_input() const;
  void read_more();
  void on_read(boost::system::error_code error, std::size_t size);
  void advance_request();
  bool take_input();
  void refuse(int status, const std::string& message);
  void watch_for_disconnect();

  std::shared_ptr<Responder> begin_reply();
  void give_way_if_crowded();
  void keep_stream_alive();
  void end_reply();
  void flush();
  void on_written(boost::system::error_code error, std::size_t size);
  void conclude_if_written();

  void offer_seat_after(Duration delay);
  void restart_timeout();
  void time_out();
  void count_unread();
  void heed_eviction();
  /// Closes it for a reason of the server's own.
  void cut_off(std::string cause);
  void stop_counting();

  Transport transport_;
  Deadline deadline_;
  Deadline recount_;  ///< For output that is left unread while no more of it comes.
  bool is_recount_due_ = false;
  Site& site_;
  bool is_counted_ = true;  ///< In `Site::num_connections`.
  bool is_on_reserve_;
  DescriptorReserve::Entry seat_;
  bool gives_way_ = false;  ///< It closes as soon as its reply is written.
  Stage stage_ = Stage::reading;
  std::uint64_t num_requests_ = 0;
  std::shared_ptr<BufferShare> share_;
  std::string received_;  ///< With the socket, while the reader may work on what came before.
  bool is_reading_ = false;
  RequestReader reader_;
  Framing framing_;
  bool is_streaming_ = false;
  Outbox outbox_;
  OnDisconnect on_disconnect_;
  std::string cut_off_cause_;
};

}  // namespace troupe
