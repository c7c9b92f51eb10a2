// Charges a replica's device time, blocks and tokens to requests and to their tenants.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "metrics/accounting/planned_step.hpp"
#include "metrics/accounting/request_account.hpp"

namespace troupe {

struct TenantTab {
  TenantUse use;  ///< Since the last statement.
  bool is_used = false;
  int num_requests = 0;
};

class Bills {
 public:
  /// Charges its prompts. It must stay where it is until `remove`.
  void add(RequestAccount& request);
  /// Call it only just after `state`.
  void remove(RequestAccount& request);

  void charge_token(const RequestAccount& request) { ++use_of(request).output_tokens; }
  void charge_step(const PlannedStep& step, const CostRates& rates, Duration time);
  /// Charges for the blocks that were held until `time`, of which the pool counted `num_used`.
  void charge_blocks(TimePoint time, int num_used);
  void change_share(RequestAccount& request, KvShare growth);
  /// The requests that have blocks.
  std::span<RequestAccount* const> holders() const { return holders_; }

  /// Moves all that was charged since the last call into `stats`.
  void state(StepStats& stats);

 private:
  TenantUse& use_of(const RequestAccount& request) {
    TenantTab& tab = *request.tenant;
    if (!tab.is_used) used_.push_back(&tab);
    tab.is_used = true;
    return tab.use;
  }
  void charge(RequestAccount& request, const Bill& bill);

  std::unordered_map<std::string, TenantTab> tabs_;
  std::vector<TenantTab*> used_;
  std::vector<RequestAccount*> holders_;
  TimePoint time_;
  double block_seconds_ = 0;
  Bill late_;
};

}  // namespace troupe
