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

  /// Calls back once no step is in flight, the requests that it ends have their records, and any
  /// memory has been given back; or once the actors have exited. Only then may another pause, or
  /// `resume`, follow. A drain waits for `resume`.
  void pause(const PauseOrder& order, std::function<void()> on_paused) const;
  void resume() const;
  /// Only in a pause that forgot the KV. With no runners, there must be no `resume`.
  void replace_runners(std::vector<Ranks> replicas) const;
  void set_weights(std::shared_ptr<const WeightsVersion> weights) const;
  /// Aborts the requests with these ids, or all if there are none, and says how many there were.
  void abort_requests(std::vector<std::string> names, std::function<void(int)> on_aborted) const;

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
  std::shared_ptr<RunnerBoard> runners_;
  MetricsActor metrics_;
  IntakeActor intake_;
  std::vector<CastMember> cast_;
  std::atomic<std::uint64_t> next_id_ = 0;
};

}  // namespace troupe
