// A ZeroMQ socket. The library is loaded on first use, so that only those who publish need it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace troupe {

/// For one thread at a time. Setting it up throws SetupError, and nothing else blocks or throws.
class ZmqSocket {
 public:
  enum class Kind : std::uint8_t { publisher, router };

  /// Past `max_waiting` messages for one peer, more are dropped.
  ZmqSocket(Kind kind, int max_waiting);

  /// Returns the endpoint, with the port that the system chose for a port of 0.
  std::string bind(const std::string& endpoint);
  void connect(const std::string& endpoint);

  void send(std::initializer_list<std::string_view> frames);
  /// The first few frames of the next message; none if no message has come.
  std::vector<std::string> receive();
  /// Returns when a message may have come, or `descriptor` can be read.
  void wait_or(int descriptor);

 private:
  void set(int option, const auto& value);

  std::unique_ptr<void, int (*)(void*)> context_;
  std::unique_ptr<void, int (*)(void*)> socket_;
};

}  // namespace troupe
