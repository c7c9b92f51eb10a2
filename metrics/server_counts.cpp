#include "metrics/server_counts.hpp"

namespace troupe {

void count_reply(Registry::Writer registry, const HttpReplyCount& reply) {
  registry.add(Metric::http_requests, 1,
               {reply.method, std::to_string(reply.status / 100) + "xx", reply.handler});
}

void count_reply(Registry::Writer registry, const HttpReplyMeasure& reply) {
  registry.observe(Metric::http_duration, to_seconds(reply.duration),
                   {reply.method, reply.handler});
  registry.observe(Metric::http_duration_fine, to_seconds(reply.duration));
  registry.observe(Metric::http_request_size, reply.request_bytes, {reply.handler});
  registry.observe(Metric::http_response_size, reply.reply_bytes, {reply.handler});
}

void ToolParseCounts::add(const ToolParse& parse) {
  counts_[parse.is_streamed][parse.found_call][static_cast<std::size_t>(parse.api)].fetch_add(
      1, std::memory_order_relaxed);
}

void ToolParseCounts::copy_to(Registry::Writer registry) const {
  constexpr std::array apis{"chat_completions", "responses", "other"};
  for (const bool is_streamed : {false, true}) {
    for (const bool found_call : {false, true}) {
      for (std::size_t api = 0; api < apis.size(); ++api) {
        registry.set(Metric::tool_parses, counts_[is_streamed][found_call][api].load(),
                     {is_streamed ? "streaming" : "non_streaming",
                      found_call ? "tool_call" : "no_tool_call", apis[api]});
      }
    }
  }
}

}  // namespace troupe
