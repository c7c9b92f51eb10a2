// What the HTTP server counts. Nothing here comes from a request's own text.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <variant>

#include "core/time.hpp"
#include "metrics/registry.hpp"

namespace troupe {

/// One HTTP reply, as it begins.
struct HttpReplyCount {
  std::string method;
  int status = 0;
  std::string handler;  ///< The route's pattern.
};

/// One HTTP reply, once it has ended.
struct HttpReplyMeasure {
  std::string method;
  std::string handler;
  Duration duration{};
  std::int64_t request_bytes = 0;
  std::int64_t reply_bytes = 0;
};

using HttpReplyEvent = std::variant<HttpReplyCount, HttpReplyMeasure>;

void count_reply(Registry::Writer registry, const HttpReplyCount& reply);
void count_reply(Registry::Writer registry, const HttpReplyMeasure& reply);

/// One run of a tool parser.
struct ToolParse {
  enum class Api : std::uint8_t { chat_completions, responses, other };

  bool is_streamed = false;
  bool found_call = false;
  Api api = Api::chat_completions;
};

/// Any thread may add to it. A stream has a run for each delta, too many for a message each.
class ToolParseCounts {
 public:
  void add(const ToolParse& parse);
  void copy_to(Registry::Writer registry) const;

 private:
  /// By whether it was streamed, whether it found a call, and its API.
  std::array<std::array<std::array<std::atomic<std::int64_t>, 3>, 2>, 2> counts_{};
};

}  // namespace troupe
