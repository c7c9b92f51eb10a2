#include "tools/bench/event_stream.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace troupe::bench {

void EventStream::feed(std::string_view bytes,
                       const std::function<void(std::string_view)>& on_data) {
  while (!bytes.empty()) {
    if (std::exchange(is_after_return_, false) && bytes.front() == '\n') {
      bytes.remove_prefix(1);
      continue;
    }
    std::string_view line = bytes.substr(0, bytes.find('\n'));
    line = line.substr(0, line.find('\r'));
    if (data_.size() + line_.size() + line.size() > max_event_bytes)
      throw std::length_error("an event is over the limit of 16 MiB");
    if (line.size() == bytes.size()) {
      line_ += line;
      return;
    }
    is_after_return_ = bytes[line.size()] == '\r';
    bytes.remove_prefix(line.size() + 1);
    read_line(line_.empty() ? line : std::string_view(line_ += line), on_data);
    line_.clear();
  }
}

void EventStream::read_line(std::string_view line,
                            const std::function<void(std::string_view)>& on_data) {
  constexpr std::string_view field = "data:";
  if (line.starts_with(field)) {
    line.remove_prefix(field.size());
    if (line.starts_with(' ')) line.remove_prefix(1);
    data_.append(line).push_back('\n');
  } else if (line.empty() && !data_.empty()) {
    data_.pop_back();
    if (!data_.empty()) on_data(data_);
    data_.clear();
  }
}

}  // namespace troupe::bench
