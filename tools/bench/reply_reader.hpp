// Follows a streamed reply of the OpenAI API, and notes when its tokens come.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/fwd.hpp>

#include "tools/bench/event_stream.hpp"
#include "tools/bench/outcome.hpp"

namespace troupe::bench {

/// The message of an OpenAI error, or else the body itself, made safe to print.
std::string error_message(std::string_view body);

/// Adds `part`, which answers the same prompt, to `whole`.
void merge(Outcome& whole, Outcome part);

class ReplyReader {
 public:
  ReplyReader(int num_choices, TimePoint start);

  /// Returns the chunks of output that `bytes` complete. Throws if the reply cannot be used.
  int feed(std::string_view bytes, TimePoint now);
  /// Call it once, after the last byte.
  Outcome finish();

 private:
  struct Choice {
    std::optional<TimePoint> last_output;
    std::optional<std::int64_t> reported_tokens;
    bool has_ended = false;
  };

  void read_event(std::string_view data, TimePoint now);
  Choice& read_choice(const boost::json::value& entry, TimePoint now);
  void read_usage(const boost::json::value& usage, Choice* choice);

  EventStream events_;
  std::vector<Choice> choices_;
  Outcome outcome_;
  int num_chunks_ = 0;
  std::optional<std::int64_t> reported_tokens_;  ///< By the events that have no choices.
};

}  // namespace troupe::bench
