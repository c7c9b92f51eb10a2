// A connection's bytes, plain or under TLS, behind one type.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include <boost/asio/generic/stream_protocol.hpp>
#include <openssl/types.h>

namespace troupe {

using Socket = boost::asio::generic::stream_protocol::socket;  ///< TCP or Unix.
using TlsContext = std::shared_ptr<SSL_CTX>;

/// Null if neither file is named. The key may be in the certificate's file. Throws SetupError.
TlsContext load_tls_context(const std::string& certificate_file, const std::string& key_file);

/// One read and one write may be under way at once. A handler is never called from within the call
/// that it was given to, and must keep the transport alive.
///
/// OpenSSL works on the socket itself, so an idle connection holds no buffer. Asio's `ssl::stream`
/// would hold four of 17 KiB each, and cannot end its output without waiting for the client's end.
class Transport {
 public:
  using Handler = std::function<void(boost::system::error_code, std::size_t)>;

  /// Plain if `tls` is null. Otherwise the handshake is part of the first read.
  Transport(Socket socket, const TlsContext& tls);

  boost::asio::any_io_executor executor() { return socket_.get_executor(); }
  void read_some(boost::asio::mutable_buffer buffer, Handler handler);
  void write_some(boost::asio::const_buffer buffer, Handler handler);
  /// Tells the client that nothing more will come. Reading goes on.
  void end_output();
  void close();

 private:
  /// Repeats an OpenSSL call, which gives a count of bytes, until it need not wait for the socket.
  void run_tls(const std::function<int()>& call, Handler handler);

  Socket socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_;
};

}  // namespace troupe
