// Splits server-sent events out of bytes that arrive in any pieces.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace troupe::bench {

class EventStream {
 public:
  static constexpr std::size_t max_event_bytes = 16 << 20;

  /// Calls `on_data` for each event that `bytes` complete. Throws std::length_error past the limit.
  void feed(std::string_view bytes, const std::function<void(std::string_view)>& on_data);

 private:
  void read_line(std::string_view line, const std::function<void(std::string_view)>& on_data);

  std::string line_;  ///< The start of a line whose end has not come.
  std::string data_;  ///< Each line with a line feed after it.
  bool is_after_return_ = false;
};

}  // namespace troupe::bench
