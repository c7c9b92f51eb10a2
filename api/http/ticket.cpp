#include "api/http/ticket.hpp"

#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>

namespace troupe {

/// Always by the queue, so that calls keep their order whichever threads make them.
template <class Action>
void Ticket::while_replying(Action action) {
  boost::asio::post(server_thread_, [connection = connection_, request = request_,
                                     action = std::move(action)]() mutable {
    if (connection->is_replying_to(request)) connection->guard([&] { action(*connection); });
  });
}

Ticket::Ticket(std::shared_ptr<Connection> connection, std::uint64_t request,
               std::shared_ptr<BufferShare> share, Lanes& lanes)
    : connection_(std::move(connection)),
      request_(request),
      share_(std::move(share)),
      server_thread_(lanes.context()),
      queue_(lanes, [connection = connection_](const std::exception_ptr& error) {
        connection->guard([&] { std::rethrow_exception(error); });
      }) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out.
Ticket::~Ticket() {
  while_replying([](Connection& connection) { connection.close(); });
}

void Ticket::send(HttpReply reply) {
  while_replying([reply = std::move(reply)](Connection& connection) mutable {
    connection.send(std::move(reply));
  });
}

void Ticket::begin_stream(HttpReply head) {
  while_replying(
      [head = std::move(head)](Connection& connection) { connection.begin_stream(head); });
}

void Ticket::write(std::string data) {
  while_replying([data = std::move(data)](Connection& connection) { connection.write(data); });
}

void Ticket::end_stream() {
  while_replying([](Connection& connection) { connection.end_stream(); });
}

void Ticket::on_disconnect(OnDisconnect callback) {
  boost::asio::post(server_thread_,
                    [connection = connection_, request = request_, callback = std::move(callback)] {
                      connection->on_disconnect(request, callback);
                    });
}

}  // namespace troupe
