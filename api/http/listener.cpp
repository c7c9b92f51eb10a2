#include "api/http/listener.hpp"

#include <filesystem>
#include <sstream>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <fmt/core.h>

#include "core/error.hpp"

namespace troupe {
namespace {

template <class Protocol>
typename Protocol::endpoint listen_at(Acceptor& acceptor,
                                      const typename Protocol::endpoint& wanted) {
  typename Protocol::acceptor bound(acceptor.get_executor(), wanted, /*reuse_addr=*/true);
  auto endpoint = bound.local_endpoint();
  acceptor = std::move(bound);
  // So that `accept` never waits, not even for the client after one that has given up.
  acceptor.non_blocking(true);
  acceptor.set_option(Acceptor::enable_connection_aborted(true));
  return endpoint;
}

std::string listen_on_port(Acceptor& acceptor, const HttpOptions& options) try {
  using Tcp = boost::asio::ip::tcp;
  const auto found =
      Tcp::resolver(acceptor.get_executor())
          .resolve(options.host, std::to_string(options.port), Tcp::resolver::passive);
  std::ostringstream authority;
  authority << listen_at<Tcp>(acceptor, found.begin()->endpoint());
  return authority.str();
} catch (const boost::system::system_error& error) {
  const bool is_port = error.code() == boost::asio::error::address_in_use ||
                       error.code() == boost::asio::error::access_denied;
  throw SetupError(fmt::format("cannot listen on {} port {}: {}; choose another with {}",
                               options.host, options.port, error.code().message(),
                               is_port ? "--port" : "--host"));
}

void listen_on_path(Acceptor& acceptor, const std::string& path) try {
  using Local = boost::asio::local::stream_protocol;
  std::error_code ignored;
  if (std::filesystem::is_socket(path, ignored)) {  // A server that was killed leaves its own.
    boost::system::error_code answer;
    Local::socket probe(acceptor.get_executor());
    std::ignore = probe.connect(path, answer);
    if (answer == boost::asio::error::connection_refused) std::filesystem::remove(path, ignored);
  }
  listen_at<Local>(acceptor, path);
} catch (const boost::system::system_error& error) {
  throw SetupError(fmt::format("cannot listen on {} (--uds): {}", path, error.code().message()));
}

}  // namespace

std::string start_listening(Acceptor& acceptor, const HttpOptions& options) {
  if (options.uds.empty()) return listen_on_port(acceptor, options);
  listen_on_path(acceptor, options.uds);
  return "localhost";
}

}  // namespace troupe
