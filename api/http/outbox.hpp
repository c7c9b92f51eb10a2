// The bytes that one connection has yet to write, and how far behind its client is.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/time.hpp"

namespace troupe {

/// One batch of bytes is with the socket while the next gathers, so a busy stream takes fewer
/// system calls. For one thread.
class Outbox {
 public:
  /// A client that is no further behind than this keeps up.
  static constexpr Duration tolerated_lag = std::chrono::seconds(1);

  /// Append to it, and then call `begin_write`.
  std::string& pending() { return pending_; }

  /// The bytes to give the socket, which stay valid until `end_write`. None if it has some already.
  std::string_view begin_write(TimePoint now);
  void end_write(std::size_t num_written);
  bool is_empty() const { return writing_.empty() && pending_.empty(); }
  /// When the socket was last given bytes.
  TimePoint last_write() const { return last_write_; }

  /// Once all is written, or the connection has closed.
  void end_reply();

  std::int64_t size_bytes() const { return std::ssize(writing_) + std::ssize(pending_); }
  /// Whether some of the bytes have waited for longer than `tolerated_lag`.
  bool is_lagging(TimePoint now) const {
    return !writing_.empty() && now - writing_since_ > tolerated_lag;
  }
  /// Whether the client has left more than `limit_bytes` unread, and is not catching up.
  bool is_left_unread(std::uint64_t limit_bytes, TimePoint now) const;

 private:
  std::string pending_;
  std::optional<TimePoint> pending_since_;
  std::string writing_;
  TimePoint writing_since_;  ///< When its first byte was ready.
  std::size_t num_written_ = 0;
  bool is_with_socket_ = false;
  TimePoint last_write_;
};

}  // namespace troupe
