#include "metrics/accounting/bills.hpp"

#include <utility>

namespace troupe {

void Bills::add(RequestAccount& request) {
  request.tenant = &tabs_[request.name->tenant];
  ++request.tenant->num_requests;
  TenantUse& use = use_of(request);
  use.tenant = request.name->tenant;
  use.prompt_tokens += request.record.prompt_tokens;
}

void Bills::remove(RequestAccount& request) {
  if (--request.tenant->num_requests == 0) tabs_.erase(request.name->tenant);
}

void Bills::charge_step(const PlannedStep& step, const CostRates& rates, Duration time) {
  const std::vector<Duration> shares = rates.divide(step.parts(), time);
  for (std::size_t part = 0; part < shares.size(); ++part)
    charge(step.owner_of(part), {.device_time = shares[part]});
}

void Bills::charge_blocks(TimePoint time, int num_used) {
  if (time <= time_) return;
  const double seconds = to_seconds(time - std::exchange(time_, time));
  block_seconds_ += num_used * seconds;
  const double scale = seconds / static_cast<double>(whole_block);
  for (RequestAccount* request : holders_)
    charge(*request, {.kv_block_seconds = static_cast<double>(request->kv_share) * scale});
}

void Bills::change_share(RequestAccount& request, KvShare growth) {
  if (request.kv_share == 0) holders_.push_back(&request);
  request.kv_share += growth;
  if (request.kv_share == 0) std::erase(holders_, &request);
}

void Bills::charge(RequestAccount& request, const Bill& bill) {
  (request.is_closed() ? late_ : request.record.bill) += bill;
  use_of(request).bill += bill;
}

void Bills::state(StepStats& stats) {
  stats.kv_block_seconds = std::exchange(block_seconds_, 0);
  stats.late_bill = std::exchange(late_, {});
  for (TenantTab* tab : used_) {
    stats.tenants.push_back(tab->use);
    tab->use = {.tenant = std::move(tab->use.tenant)};
    tab->is_used = false;
  }
  used_.clear();
}

}  // namespace troupe
