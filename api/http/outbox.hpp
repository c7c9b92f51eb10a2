// The bytes that one connection has yet to write, and how far behind its client is.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "api/http/backlogs.hpp"
#include "core/time.hpp"

namespace troupe {

/// One batch of bytes is with the socket while the next gathers, so a busy stream takes fewer
/// system calls. For one thread.
class Outbox {
 public:
  /// `cut_off` is called if the backlogs of all streams pass their limit, and this is the oldest.
  Outbox(Backlogs& backlogs, std::function<void()> cut_off)
      : backlogs_(backlogs), backlog_(std::move(cut_off)) {}

  /// Append to it, and then call `begin_write`.
  std::string& pending() { return pending_; }

  /// The bytes to give the socket, which stay valid until `end_write`. None if it has some already.
  std::string_view begin_write(TimePoint now);
  void end_write(std::size_t num_written);
  bool is_empty() const { return writing_.empty() && pending_.empty(); }
  /// When the socket was last given bytes.
  TimePoint last_write() const { return last_write_; }

  /// From here to `end_reply`, what is unwritten counts among the backlogs.
  void begin_stream() { is_stream_ = true; }
  /// Once all is written, or the connection has closed.
  void end_reply();

  /// Whether the client has left more than `limit_bytes` unread, and is not catching up.
  bool is_left_unread(std::uint64_t limit_bytes, TimePoint now) const;

 private:
  Backlogs& backlogs_;
  Backlogs::Entry backlog_;
  bool is_stream_ = false;
  std::string pending_;
  std::optional<TimePoint> pending_since_;
  std::string writing_;
  TimePoint writing_since_;  ///< When its first byte was ready.
  std::size_t num_written_ = 0;
  bool is_with_socket_ = false;
  TimePoint last_write_;
};

}  // namespace troupe
