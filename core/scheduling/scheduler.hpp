// Decides which tokens each step computes: continuous batching, chunked prefill, prefix caching,
// forking and preemption, under one token budget.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/accepted_request.hpp"
#include "core/kv/block_pool.hpp"
#include "core/kv/cache_layout.hpp"
#include "core/queue_change.hpp"
#include "core/report.hpp"
#include "core/scheduler_config.hpp"
#include "core/scheduling/admitter.hpp"
#include "core/scheduling/choice_state.hpp"
#include "core/scheduling/cost_model.hpp"
#include "core/scheduling/draft_planner.hpp"
#include "core/scheduling/kv_meter.hpp"
#include "core/scheduling/pace_meter.hpp"
#include "core/scheduling/prefill_budget.hpp"
#include "core/scheduling/prefill_pacer.hpp"
#include "core/scheduling/result_reader.hpp"
#include "core/scheduling/seating.hpp"
#include "core/scheduling/step_builder.hpp"
#include "core/step.hpp"
#include "core/time.hpp"

namespace troupe {

class Scheduler {
 public:
  explicit Scheduler(const SchedulerConfig& config, const CostModel* first_costs = nullptr);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  /// Each of its sequences must fit the KV cache alone.
  void add(const AcceptedRequest& request, TimePoint now);
  /// Ends a choice whose end the detokenizer has already reported. Does nothing to an ended one.
  void stop(ChoiceId id);
  /// Ends what is left of a request.
  void abort(RequestId id);
  /// When `expire` next has something to do, if nothing starts before then.
  std::optional<TimePoint> next_expiry() const;
  /// Ends as errors the requests that have waited for `max_queue_time` with no choice started.
  void expire(TimePoint now);
  /// Requests added from now on share no block with those added before.
  void reset_prefix_cache();
  /// While it is paused it plans nothing. All else goes on.
  void set_paused(bool is_paused) { is_paused_ = is_paused; }
  /// Preempts every choice that has blocks or a slot, and empties the prefix cache, so nothing that
  /// was computed so far is read again. No step may be in flight.
  void forget_kv(TimePoint now);

  bool has_step_in_flight() const { return !in_flight_.empty(); }
  /// The next step, or nothing if there is no work or a step in flight has to land first.
  std::optional<StepPlan> plan(TimePoint now);
  /// Applies the result of the oldest step in flight.
  void apply(const StepResult& result, std::vector<Duration> rank_durations, TimePoint start = {});

  /// What has changed since the last call. Call it after each `apply`: a report holds one step.
  StepReport take_report(TimePoint now = {});
  /// Nothing if nothing has changed since the last call, and its pace is still fresh.
  std::optional<QueueChange> take_queue_change(TimePoint now);
  /// Free blocks whose memory the worker may give back: all of them, unless it `keeps_warm` a few.
  std::vector<BlockId> take_surplus_blocks(bool keeps_warm = true);
  /// Call it before `take_report`, which may retire the requests that they name.
  std::vector<KvEvent> take_kv_events() { return pool_.take_events(); }

 private:
  /// The running choices' parts of a step.
  struct Shares {
    std::vector<ChoiceState*> decoding;     ///< A token each.
    std::vector<ChoiceState*> catching_up;  ///< As `prefill` numbers them.
    PrefillBudget prefill;
  };

  struct Expiry {
    RequestId request;
    TimePoint time;
  };

  Shares share_budget();
  void order_prompts(std::vector<ChoiceState*>& catching_up);
  bool has_blocks_for(const Shares& shares) const;
  void fill(StepBuilder& step, Shares shares, TimePoint now);
  void compute(StepBuilder& step, ChoiceState& choice, int num_tokens);
  void preempt(ChoiceState& leader, TimePoint now);
  void note_dequeued(const ChoiceState& choice);

  void apply_entry(const StepEntry& entry, const EntryResult& result);
  void report_drafts(ChoiceState& choice, int num_drafts, std::span<const DrawnToken> accepted);
  void fail_scoring(const ChoiceState& scorer);
  void report_prefill(const ChoiceState& choice, const std::shared_ptr<const Pooled>& pooled);
  void accept_token(ChoiceState& choice, const DrawnToken& drawn);
  void end_all(RequestState& request, const event::Ended& ended);
  void report_end(ChoiceState& choice, const event::Ended& ended);
  void end(ChoiceState& choice, FinishReason reason);
  void retire_if_done(ChoiceState& choice);

  template <class Event>
  void emit(const ChoiceState& choice, Event event, TimePoint time = {}) {
    report_.events.push_back({choice.id, time, std::move(event)});
  }

  SchedulerConfig config_;
  CacheLayout layout_;
  BlockPool pool_;
  KvMeter kv_meter_;
  CostModel cost_model_;
  PaceMeter pace_meter_;
  std::optional<PrefillPacer> pacer_;
  std::unordered_map<RequestId, RequestState> requests_;
  std::vector<RequestId> done_;  ///< Requests to forget once nothing is walking their choices.
  std::uint64_t num_turns_ = 0;
  /// Requests that can expire, by the turn number of their first choice, so soonest first.
  std::map<std::uint64_t, Expiry> expiries_;
  std::deque<StepNotes> in_flight_;
  StepReport report_;
  Seating seating_{config_, report_.events};
  Admitter admitter_{config_, layout_, pool_, seating_};
  DraftPlanner draft_planner_{config_, layout_, admitter_};
  int num_whole_requests_ = 0;  ///< Those whose prompts cannot be cut.
  bool is_paused_ = false;
  bool forgets_outputs_ = false;        ///< For the next plan.
  Obstacle obstacle_ = Obstacle::none;  ///< In the last step to be planned.
  std::int64_t num_steps_ = 0;
  QueueChange queue_change_;  ///< But for its lists, as it was last taken.
};

}  // namespace troupe
