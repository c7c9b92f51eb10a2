// Folds the events of choices into timelines, and finished timelines into their request's record.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/accepted_request.hpp"
#include "core/report.hpp"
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
  Ledger(int engine, int num_blocks);
  Ledger(int engine, const EngineInfo& info) : Ledger(engine, info.num_blocks) {}

  Gauges gauges() const;

  /// A change to the gauges alone.
  LedgerUpdate restate(TimePoint now) const;

  /// A request whose prompts are still to be tokenized counts as in flight, and as waiting.
  void begin_intake(RequestId id, int num_choices);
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
  enum class State : std::uint8_t { waiting, running, preempted, finished };

  struct OpenRequest {
    RequestRecord record;
    std::vector<State> states;
    int num_open = 0;
    bool is_reply_lost = false;
  };

  /// A choice of an open request.
  struct Choice {
    OpenRequest& request;
    ChoiceRecord& record;
    State& state;
  };

  static Choice choice_of(OpenRequest& request, int index);
  void apply(const ChoiceEvent& event, LedgerUpdate& update);
  static void count_token(Timeline& timeline, TimePoint time, StepStats& stats);
  void enter(const Choice& choice, State state, TimePoint time, StepStats& stats);
  void finish(const Choice& choice, FinishReason reason, TimePoint time, StepStats& stats);
  int& count_of(State state);
  void close(RequestId id, LedgerUpdate& update);
  void add_gauges(StepStats& stats, TimePoint now) const;

  int engine_;
  std::unordered_map<RequestId, OpenRequest> requests_;
  std::unordered_map<RequestId, int> at_intake_;  ///< The number of choices of each.
  int num_choices_at_intake_ = 0;
  int num_never_scheduled_ = 0;
  int num_running_ = 0;
  int num_preempted_ = 0;
  KvUsage kv_;
  bool short_of_kv_ = false;
};

}  // namespace troupe
