// What the ledger keeps about a request, from its acceptance until the scheduler is done with it.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "core/adapter.hpp"
#include "core/report.hpp"
#include "metrics/accounting/delay_log.hpp"
#include "metrics/record.hpp"
#include "metrics/stat_logger.hpp"

namespace troupe {

using CauseSeconds = Split<TimeCause, double, 8>;

enum class ChoiceStage : std::uint8_t {
  accepted,  ///< The scheduler has yet to queue it.
  queued,
  running,
  yielded,
  preempted,
  finished,
};

struct ChoiceAccount {
  ChoiceStage stage = ChoiceStage::accepted;
  bool is_prefilled = false;
  bool is_completed = false;
  int weights_load = -1;  ///< The last that wrote for it.
  int num_sent = 0;       ///< Positions whose output has gone to the sender.
  int num_unsent = 0;     ///< Positions that have given no output yet.
  TimePoint waiting_since;

  TimePoint stage_began;  ///< By the scheduler's clock.
  CauseSeconds seconds;   ///< Of its earlier stages, less its present clock's reading at the start.
  Culprits culprits;      ///< Of its earlier stages.
};

struct TenantTab;

struct RequestAccount {
  RequestId id{};
  std::shared_ptr<const RequestName> name;
  TenantTab* tenant = nullptr;
  AdapterPtr adapter;
  bool is_streamed = true;
  bool is_reply_lost = false;
  int num_open = 0;  ///< At 0 its record has been handed over.
  int num_running = 0;
  KvShare kv_share = 0;
  std::size_t place_in_step = 0;  ///< Scratch for PlannedStep.
  std::vector<ChoiceAccount> choices;
  /// What its rows have added to the clocks that all requests share. See TimeBooks.
  CauseSeconds running_offset;
  CauseSeconds waiting_offset;
  RequestRecord record;
  std::list<const RequestAccount*>::iterator place;  ///< Among the open requests.

  bool is_closed() const { return num_open == 0; }
};

}  // namespace troupe
