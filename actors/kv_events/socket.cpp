#include "actors/kv_events/socket.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include <dlfcn.h>
#include <fmt/core.h>
#include <zmq.h>

#include "core/error.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

/// Peers send only subscriptions and requests for replay. One that sends more is cut off.
constexpr std::int64_t max_frame_bytes = 4096;
constexpr std::size_t max_kept_frames = 4;
/// For the last batches to leave, at shutdown.
constexpr int linger_ms = 200;

void* load_zmq() {
  if (void* library = dlopen("libzmq.so.5", RTLD_NOW | RTLD_LOCAL)) return library;
  throw SetupError(
      fmt::format("--kv-events-config needs ZeroMQ (Debian's libzmq5): {}", dlerror()));
}

struct Zmq {
  template <class Function>
  Function* find(const char* name) const {
    if (void* symbol = dlsym(library, name)) return reinterpret_cast<Function*>(symbol);
    throw SetupError(fmt::format("libzmq.so.5 lacks {}", name));
  }

  void* library = load_zmq();
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define TROUPE_ZMQ(name) decltype(zmq_##name)* name = find<decltype(zmq_##name)>("zmq_" #name)
  TROUPE_ZMQ(ctx_new);
  TROUPE_ZMQ(ctx_term);
  TROUPE_ZMQ(socket);
  TROUPE_ZMQ(close);
  TROUPE_ZMQ(setsockopt);
  TROUPE_ZMQ(getsockopt);
  TROUPE_ZMQ(bind);
  TROUPE_ZMQ(connect);
  TROUPE_ZMQ(send);
  TROUPE_ZMQ(recv);
  TROUPE_ZMQ(poll);
  TROUPE_ZMQ(strerror);
#undef TROUPE_ZMQ
};

const Zmq& zmq() {
  static const Zmq functions;
  return functions;
}

[[noreturn]] void refuse_socket(std::string_view action, std::string_view object) {
  const char* cause = zmq().strerror(errno);
  throw SetupError(fmt::format("--kv-events-config: cannot {} {}: {}", action, object, cause));
}

}  // namespace

void ZmqSocket::set(int option, const auto& value) {
  if (zmq().setsockopt(socket_.get(), option, &value, sizeof value) != 0)
    refuse_socket("set up", "a socket");
}

ZmqSocket::ZmqSocket(Kind kind, int max_waiting)
    : context_(zmq().ctx_new(), zmq().ctx_term),
      socket_(zmq().socket(context_.get(), kind == Kind::router ? ZMQ_ROUTER : ZMQ_PUB),
              zmq().close) {
  if (!socket_) refuse_socket("open", "a socket");
  set(ZMQ_SNDHWM, max_waiting);
  set(ZMQ_MAXMSGSIZE, max_frame_bytes);
  set(ZMQ_LINGER, linger_ms);
}

std::string ZmqSocket::bind(const std::string& endpoint) {
  if (endpoint.starts_with("tcp://[")) set(ZMQ_IPV6, 1);
  if (zmq().bind(socket_.get(), endpoint.c_str()) != 0) refuse_socket("listen on", quote(endpoint));
  if (!endpoint.ends_with(":0")) return endpoint;
  std::array<char, max_frame_bytes> bound{};
  std::size_t size = bound.size();
  zmq().getsockopt(socket_.get(), ZMQ_LAST_ENDPOINT, bound.data(), &size);
  return bound.data();
}

void ZmqSocket::connect(const std::string& endpoint) {
  if (endpoint.starts_with("tcp://[")) set(ZMQ_IPV6, 1);
  if (zmq().connect(socket_.get(), endpoint.c_str()) != 0)
    refuse_socket("connect to", quote(endpoint));
}

void ZmqSocket::send(std::initializer_list<std::string_view> frames) {
  for (std::size_t left = frames.size(); const std::string_view frame : frames) {
    const int flags = ZMQ_DONTWAIT | (--left > 0 ? ZMQ_SNDMORE : 0);
    while (zmq().send(socket_.get(), frame.data(), frame.size(), flags) < 0) {
      if (errno != EINTR) return;
    }
  }
}

std::vector<std::string> ZmqSocket::receive() {
  std::vector<std::string> frames;
  std::array<char, max_frame_bytes> buffer{};
  for (int has_more = 1; has_more != 0;) {
    const int size = zmq().recv(socket_.get(), buffer.data(), buffer.size(), ZMQ_DONTWAIT);
    if (size < 0) return {};
    if (frames.size() < max_kept_frames)
      frames.emplace_back(buffer.data(), std::min<std::size_t>(size, buffer.size()));
    std::size_t option_size = sizeof has_more;
    zmq().getsockopt(socket_.get(), ZMQ_RCVMORE, &has_more, &option_size);
  }
  return frames;
}

void ZmqSocket::wait_or(int descriptor) {
  std::array<zmq_pollitem_t, 2> items{
      {{.socket = socket_.get(), .events = ZMQ_POLLIN}, {.fd = descriptor, .events = ZMQ_POLLIN}}};
  zmq().poll(items.data(), items.size(), -1);
}

}  // namespace troupe
