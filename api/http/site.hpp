// What the connections of one server share.
#pragma once

#include <atomic>

#include "api/http/descriptor_reserve.hpp"
#include "api/http/http_server.hpp"
#include "api/http/lanes.hpp"
#include "api/http/transport.hpp"

namespace troupe {

struct Site {
  HttpOptions options;
  HttpHandler& handler;
  TlsContext tls = load_tls_context(options.ssl_certfile, options.ssl_keyfile);
  BufferBudget budget{options.max_buffered_bytes};
  DescriptorReserve descriptors;
  std::atomic<int> num_replies_under_way = 0;
  /// With those that have closed while their request still holds memory.
  std::atomic<int> num_connections = 0;
  Lanes lanes;  ///< Last, since its queues hold connections.
};

}  // namespace troupe
