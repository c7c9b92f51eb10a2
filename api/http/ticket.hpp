// The Responder of one request on a connection.
#pragma once

#include <cstdint>
#include <memory>

#include "api/http/http_connection.hpp"

namespace troupe {

/// Carries calls to the server's thread, and drops those that outlive the request that they are
/// for.
class Ticket final : public Responder {
 public:
  Ticket(std::shared_ptr<Connection> connection, std::uint64_t request,
         std::shared_ptr<BufferShare> share, Lanes& lanes);
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() override;  // NOLINT(bugprone-exception-escape): only if memory runs out.

  void send(HttpReply reply) override;
  void begin_stream(HttpReply head) override;
  void write(std::string data) override;
  void end_stream() override;
  void on_disconnect(OnDisconnect callback) override;
  void post(Lane lane, std::function<void()> task) override { queue_.post(lane, std::move(task)); }
  BufferShare& share() override { return *share_; }

 private:
  template <class Action>
  void while_replying(Action action);

  std::shared_ptr<Connection> connection_;
  std::uint64_t request_;
  std::shared_ptr<BufferShare> share_;
  boost::asio::io_context& server_thread_;
  LaneQueue queue_;
};

}  // namespace troupe
