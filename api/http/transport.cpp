#include "api/http/transport.hpp"

#include <algorithm>
#include <system_error>

#include <boost/asio/post.hpp>
#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <spdlog/spdlog.h>

#include "core/error.hpp"

namespace troupe {
namespace {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;

/// Of the earliest error on this thread, which is the root of the others.
std::string openssl_reason() {
  const unsigned long error = ERR_peek_error();
  if (ERR_SYSTEM_ERROR(error)) return std::generic_category().message(ERR_GET_REASON(error));
  const char* reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "an unknown error";
}

/// Both directions move at most one record at a time.
int record_size(std::size_t size) {
  return static_cast<int>(std::min<std::size_t>(size, SSL3_RT_MAX_PLAIN_LENGTH));
}

}  // namespace

TlsContext load_tls_context(const std::string& certificate_file, const std::string& key_file) {
  if (certificate_file.empty() && key_file.empty()) return nullptr;
  if (certificate_file.empty()) throw SetupError("--ssl-keyfile needs --ssl-certfile");
  TlsContext context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!context) throw SetupError("cannot set up TLS: " + openssl_reason());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // HTTP marks the end of a request itself, and most clients close without TLS's farewell.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  // OpenSSL would otherwise wait for a passphrase to be typed.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return -1; });

  if (SSL_CTX_use_certificate_chain_file(context.get(), certificate_file.c_str()) != 1) {
    throw SetupError(fmt::format("cannot read a PEM certificate from {} (--ssl-certfile): {}",
                                 certificate_file, openssl_reason()));
  }
  const std::string& key = key_file.empty() ? certificate_file : key_file;
  if (SSL_CTX_use_PrivateKey_file(context.get(), key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    throw SetupError(fmt::format(
        "cannot read the certificate's key, as PEM with no passphrase, from {} (--ssl-keyfile): {}",
        key, openssl_reason()));
  }
  return context;
}

Transport::Transport(Socket socket, const TlsContext& tls)
    : socket_(std::move(socket)), tls_(tls ? SSL_new(tls.get()) : nullptr, SSL_free) {
  if (!tls) return;
  if (!tls_ || SSL_set_fd(tls_.get(), socket_.native_handle()) != 1)
    throw std::runtime_error("cannot set up TLS: " + openssl_reason());
  socket_.non_blocking(true);
  SSL_set_accept_state(tls_.get());
}

void Transport::read_some(asio::mutable_buffer buffer, Handler handler) {
  if (!tls_) return socket_.async_read_some(buffer, std::move(handler));
  run_tls([=, this] { return SSL_read(tls_.get(), buffer.data(), record_size(buffer.size())); },
          std::move(handler));
}

void Transport::write_some(asio::const_buffer buffer, Handler handler) {
  if (!tls_) return socket_.async_write_some(buffer, std::move(handler));
  run_tls([=, this] { return SSL_write(tls_.get(), buffer.data(), record_size(buffer.size())); },
          std::move(handler));
}

void Transport::run_tls(const std::function<int()>& call, Handler handler) {
  const auto finish = [&](ErrorCode error, std::size_t size) {
    asio::post(executor(), [handler = std::move(handler), error, size] { handler(error, size); });
  };
  // OpenSSL still has the descriptor's number, which another connection may have by now.
  if (!socket_.is_open()) return finish(asio::error::operation_aborted, 0);
  ERR_clear_error();
  const int result = call();
  if (result > 0) return finish({}, result);
  const int cause = SSL_get_error(tls_.get(), result);
  if (cause == SSL_ERROR_SSL) spdlog::debug("closing a TLS connection: {}", openssl_reason());
  if (cause != SSL_ERROR_WANT_READ && cause != SSL_ERROR_WANT_WRITE)
    return finish(asio::error::eof, 0);
  socket_.async_wait(cause == SSL_ERROR_WANT_READ ? Socket::wait_read : Socket::wait_write,
                     [this, call, handler = std::move(handler)](ErrorCode error) {
                       if (error) return handler(error, 0);
                       run_tls(call, handler);
                     });
}

void Transport::end_output() {
  if (tls_) SSL_shutdown(tls_.get());  // If the socket is full, the end of the stream must do.
  ErrorCode ignored;
  std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
}

void Transport::close() {
  ErrorCode ignored;
  std::ignore = socket_.close(ignored);
}

}  // namespace troupe
