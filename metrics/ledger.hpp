// Folds the events of choices into timelines, and finished timelines into their request's record.
#pragma once

#include <array>
#include <deque>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/accepted_request.hpp"
#include "core/report.hpp"
#include "metrics/accounting/adapter_use.hpp"
#include "metrics/accounting/bills.hpp"
#include "metrics/accounting/in_flight.hpp"
#include "metrics/accounting/time_books.hpp"
#include "metrics/accounting/token_times.hpp"
#include "metrics/accounting/waiting_room.hpp"
#include "metrics/record.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe {

struct FinishedRequest {
  RequestId id{};
  std::shared_ptr<const RequestRecord> record;
};

struct LedgerUpdate {
  StepStats stats;
  std::vector<FinishedRequest> finished;
};

/// The gauges are counted from the same events as the records, so the two cannot disagree.
class Ledger {
 public:
  /// Keeps the books of one replica.
  Ledger(int engine, const EngineInfo& info);
  Ledger(const Ledger&) = delete;
  Ledger(Ledger&&) = default;

  Gauges gauges() const;
  const AdapterUse& adapters() const { return adapters_; }
  /// The oldest first. It leaves out those whose prompts are still to be tokenized.
  std::vector<RequestInFlight> in_flight(const InFlightQuery& query, TimePoint now) const;

  /// A change to the gauges alone.
  LedgerUpdate restate(TimePoint now) const;

  /// A request whose prompts are still to be tokenized counts as in flight, and as waiting.
  void begin_intake(RequestId id, int num_choices, TimePoint now);
  /// False if it was not counted.
  bool end_intake(RequestId id);

  /// Its choices count as waiting from here on.
  LedgerUpdate open(const AcceptedRequest& request, TimePoint now,
                    std::chrono::system_clock::time_point calendar_now);
  LedgerUpdate apply(const StepReport& report, TimePoint now);
  /// Its reply is lost, so each choice that ends from here on is an error, however it ends. Does
  /// nothing to a request that is not open.
  void lose_reply(RequestId id, const std::string& cause);
  /// Ends every open choice as an error.
  LedgerUpdate fail_all(const std::string& cause, TimePoint now);

 private:
  struct Intake {
    int num_choices = 0;
    TimePoint since;
  };

  /// A choice of an open request.
  struct Choice {
    RequestAccount& request;
    ChoiceRecord& record;
    ChoiceAccount& account;
  };

  void pass_time(TimePoint time, const std::optional<StepWork>& landed, StepStats& stats);
  void land(const StepWork& work, StepStats& stats);
  Situation situation(const PlannedStep* step) const;
  RequestInFlight describe(const RequestAccount& request, const Situation& situation,
                           TimePoint now) const;

  static Choice choice_of(RequestAccount& request, int index);
  /// Applies the first of them.
  void apply(std::span<const ChoiceEvent> events, TokenTimes& times, LedgerUpdate& update);
  void count_prefill(const Choice& choice, const event::Prefilled& prefill, StepStats& stats);
  void count_token(const Choice& choice, StepStats& stats);
  void stamp_fingerprint(RequestAccount& request) const;
  void note_weights(const Choice& choice) const;
  void enter(const Choice& choice, ChoiceStage stage, TimePoint time, StepStats& stats);
  void finish(const Choice& choice, FinishReason reason, TimePoint time, LedgerUpdate& update);
  int count_of(ChoiceStage stage) const { return counts_[static_cast<std::size_t>(stage)]; }
  int& count_of(ChoiceStage stage) { return counts_[static_cast<std::size_t>(stage)]; }
  int num_waiting() const;
  void add_gauges(StepStats& stats, TimePoint now) const;

  int engine_;
  EngineInfo info_;
  /// A request stays here after its record is closed, for the steps that still name it.
  std::unordered_map<RequestId, RequestAccount> requests_;
  std::list<const RequestAccount*> open_;  ///< In the order of acceptance.
  std::unordered_map<RequestId, Intake> at_intake_;
  int num_choices_at_intake_ = 0;
  std::array<int, 5> counts_{};  ///< Of the choices in each stage but the last.
  WaitingRoom waiting_room_;
  KvUsage kv_;
  bool short_of_kv_ = false;
  bool short_of_slots_ = false;
  AdapterUse adapters_;
  int num_deferred_ = 0;
  std::optional<int> sleep_level_;
  std::shared_ptr<const WeightsVersion> weights_;
  int weights_load_ = 0;  ///< Counts the changes of `weights_`.

  std::deque<PlannedStep> steps_;  ///< In flight, the oldest first.
  CostRates rates_;
  TimeBooks time_books_;
  Bills bills_;
};

}  // namespace troupe
