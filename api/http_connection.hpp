// One client's connection: its requests, one after another, and their replies.
#pragma once

#include <atomic>

#include <boost/asio/ip/tcp.hpp>

#include "api/backlogs.hpp"
#include "api/http_server.hpp"
#include "api/lanes.hpp"
#include "api/transport.hpp"

namespace troupe {

/// What every connection shares.
struct Site {
  HttpOptions options;
  HttpHandler& handler;
  TlsContext tls = load_tls_context(options.ssl_certfile, options.ssl_keyfile);
  BufferBudget budget{options.max_buffered_bytes};
  /// Apart from the budget, so that slow readers cost no request its room, nor the reverse.
  Backlogs backlogs{options.max_buffered_bytes};
  std::atomic<int> num_replies_under_way = 0;
  Lanes lanes;  ///< Last, since its queues hold connections.
};

/// Returns at once. The connection keeps itself alive until it closes.
void serve_connection(boost::asio::ip::tcp::socket socket, Site& site);

}  // namespace troupe
