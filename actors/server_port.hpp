// What the HTTP server needs of an engine beyond its public API.
#pragma once

#include <functional>

#include "actors/engine.hpp"
#include "actors/kv_events/config.hpp"
#include "core/report.hpp"
#include "metrics/stats_hub.hpp"
#include "text/tokenizer_config.hpp"

namespace troupe {

class AdapterRegistry;
class Controller;
struct RequestPolicy;

class ServerPort {
 public:
  explicit ServerPort(Engine& engine) : engine_(engine) {}

  /// As `Engine::submit`. `if_rejected` has the id and the route for the record of a refusal.
  RequestId submit(Request request, RequestCallbacks callbacks, RejectionRecord if_rejected) const;
  /// As `Engine::cancel`, but the choices that have not ended count as errors with this cause.
  void lose_reply(RequestId id, const std::string& cause) const;

  /// Null unless adapters are on.
  AdapterRegistry* adapter_registry() const;
  int max_lora_rank() const;
  Controller& controller() const;
  /// Those that now serve. Never null.
  std::shared_ptr<const WeightsVersion> weights() const;
  /// Aborts the requests with these ids, or all if there are none, and says how many there were.
  void abort_requests(std::vector<std::string> ids, std::function<void(int)> on_aborted) const;
  /// By replica. Empty unless KV events are published.
  std::vector<KvEventsConfig> kv_event_sources() const;

  /// `read` runs inside the metrics actor, so write the result out elsewhere.
  void read_stats(StatsReader read) const;
  Gauges gauges() const;
  const EngineOptions& options() const;
  const RequestPolicy& policy() const;
  const RequestLimits& limits() const;
  /// Cuts prompts that are tokens as the engine would. Throws RequestError if one does not fit.
  void fit_prompts(Request& request) const;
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
