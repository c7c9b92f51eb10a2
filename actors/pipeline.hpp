// The running actors, behind calls that never wait. Engine adds the model and the threads; tests
// run it on CAF's deterministic scheduler.
#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "actors/spawn.hpp"

namespace troupe {

class Pipeline {
 public:
  static constexpr const char* halt_cause = "the engine was shut down";

  /// `on_exit` gets the cause when the actors stop serving, whether by `halt` or by a failure.
  Pipeline(caf::actor_system& system, const EngineParts& parts, WorkerPlacement placement,
           std::function<void(const std::string&)> on_exit);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  /// `if_rejected` may give the id and the route for the record of a refusal.
  RequestId submit(Request request, RequestCallbacks callbacks, RejectionRecord if_rejected = {});
  void cancel(RequestId id) const;
  void lose_reply(RequestId id, const std::string& cause) const;
  void tokenize(Prompt prompt, TokenizeCallback callback) const;
  void reset_prefix_cache() const;

  void read_stats(StatsReader read) const;
  /// With every exemplar.
  void scrape(std::function<void(MetricsSnapshot)> on_snapshot) const;
  void list_requests(std::function<void(RecordList)> on_records) const;
  void count_rejection(RejectionRecord record) const;
  void count_http_reply(HttpReplyEvent reply) const;

  /// Refuses new requests. `on_drained` is dropped uncalled if the actors have already exited.
  void drain(std::function<void()> on_drained) const;
  /// Ends the requests in flight as errors, and calls back when each has its answer.
  void halt(std::function<void()> on_halted) const;

  /// Every actor. A replica's workers follow its scheduler, and the supervisor is last.
  const std::vector<CastMember>& cast() const { return cast_; }

 private:
  caf::actor_system& system_;
  MetricsActor metrics_;
  IntakeActor intake_;
  std::vector<CastMember> cast_;
  std::atomic<std::uint64_t> next_id_ = 0;
};

}  // namespace troupe
