// What the HTTP server needs of an engine beyond its public API.
#pragma once

#include <functional>

#include "actors/engine.hpp"
#include "metrics/stats_hub.hpp"
#include "text/tokenizer_config.hpp"

namespace troupe {

class ServerPort {
 public:
  explicit ServerPort(Engine& engine) : engine_(engine) {}

  /// As `Engine::submit`. `if_rejected` has the id and the route for the record of a refusal.
  RequestId submit(Request request, RequestCallbacks callbacks, RejectionRecord if_rejected) const;
  /// As `Engine::cancel`, but the choices that have not ended count as errors with this cause.
  void lose_reply(RequestId id, const std::string& cause) const;

  /// `read` runs inside the metrics actor, so write the result out elsewhere.
  void read_stats(StatsReader read) const;
  Gauges gauges() const;
  const RequestLimits& limits() const;
  /// By the request's own field, or else by the model's default.
  bool skips_special_tokens(const Request& request) const;
  const TokenizerConfig& tokenizer_config() const;

  /// For a request that was refused before it reached the engine.
  void count_rejection(RejectionRecord record) const;
  void count_http_reply(HttpReplyEvent reply) const;
  void count_tool_parse(const ToolParse& parse) const;

 private:
  Engine& engine_;
};

}  // namespace troupe
