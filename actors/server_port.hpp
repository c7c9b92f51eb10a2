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

  /// These two call back inside the metrics actor, so write the result out elsewhere.
  void scrape(std::function<void(MetricsSnapshot)> on_snapshot) const;
  void list_requests(std::function<void(RecordList)> on_records) const;
  Gauges gauges() const;
  const RequestLimits& limits() const;
  const TokenizerConfig& tokenizer_config() const;

  /// For a request that was refused before it reached the engine.
  void count_rejection(RejectReason reason) const;
  void count_http_reply(HttpReplyCount reply) const;

 private:
  Engine& engine_;
};

}  // namespace troupe
