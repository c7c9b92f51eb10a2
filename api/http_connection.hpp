// One client's connection: its requests, one after another, and their replies.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/thread_pool.hpp>

#include "api/http_server.hpp"
#include "api/transport.hpp"

namespace troupe {

/// What every connection shares.
struct Site {
  HttpOptions options;
  HttpHandler& handler;
  TlsContext tls = load_tls_context(options.ssl_certfile, options.ssl_keyfile);
  BufferBudget budget{options.max_buffered_bytes};
  boost::asio::thread_pool background{4};
  boost::asio::thread_pool large_body{1};
  std::atomic<bool> has_stopped = false;  ///< Tasks still queued are then dropped.
  std::atomic<int> num_replies_under_way = 0;
  std::mutex room_mutex;
  std::condition_variable room_changed;

  /// Wakes the threads that wait for room in a lane, once there is some or the server has stopped.
  void wake_posters() {
    const std::lock_guard lock(room_mutex);
    room_changed.notify_all();
  }
};

/// Returns at once. The connection keeps itself alive until it closes.
void serve_connection(boost::asio::ip::tcp::socket socket, Site& site);

}  // namespace troupe
