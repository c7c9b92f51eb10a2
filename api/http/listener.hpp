// Opens the socket that clients connect to: a TCP port, or a Unix socket.
#pragma once

#include <string>

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/generic/stream_protocol.hpp>

#include "api/http/http_server.hpp"

namespace troupe {

using Acceptor = boost::asio::basic_socket_acceptor<boost::asio::generic::stream_protocol>;

/// Gives the authority of the server's URL. Throws SetupError.
std::string start_listening(Acceptor& acceptor, const HttpOptions& options);

}  // namespace troupe
