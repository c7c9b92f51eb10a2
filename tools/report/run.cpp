#include "tools/report/run.hpp"

#include <algorithm>
#include <functional>

#include "core/support/overloaded.hpp"

namespace troupe::report {
namespace {

/// Names come from the file, so their number needs a bound.
template <class Totals>
Totals& totals_of(std::map<std::string, Totals>& all, const std::string& name) {
  constexpr std::size_t max_names = 10'000;
  return all[all.size() < max_names || all.contains(name) ? name : "(all others)"];
}

void add_step(Run& run, const StepEntry& step) {
  ++run.num_steps;
  run.computed_tokens += step.computed_tokens;
  run.discarded_tokens += step.discarded_tokens;
  run.work += step.late_work;
  run.steps_have_bills |= !step.bills.empty();
  for (const auto& [tenant, bill] : step.bills) totals_of(run.tenants, tenant).bill += bill;
  if (step.duration) run.step_times.add(*step.duration);
  for (const Duration time : step.first_token_times) run.first_token_times.add(time);
  for (const Duration gap : step.gaps) run.gaps.add(gap);
}

void keep_if_slow(Run& run, const RequestEntry& request) {
  const auto place = std::ranges::upper_bound(run.slowest, request.e2e_time, std::greater{},
                                              &RequestEntry::e2e_time);
  if (static_cast<std::size_t>(place - run.slowest.begin()) >= run.max_slowest) return;
  run.slowest.insert(place, request);
  if (run.slowest.size() > run.max_slowest) run.slowest.pop_back();
}

void add_request(Run& run, const RequestEntry& request) {
  ++run.num_requests;
  ++run.outcomes[request.outcome];
  run.first_time = std::min(run.first_time, request.arrival_time);
  run.output_tokens += request.output_tokens;
  if (request.outcome == FinishReason::abort || request.outcome == FinishReason::error)
    run.unfinished_output_tokens += request.output_tokens;
  run.recomputed_tokens += request.recomputed_tokens;
  for (const Duration time : request.first_token_times) run.recorded_first_token_times.add(time);
  run.queue_times.add(request.queue_time);
  run.e2e_times.add(request.e2e_time);
  keep_if_slow(run, request);

  TenantTotals& tenant = totals_of(run.tenants, request.tenant);
  ++tenant.requests;
  tenant.prompt_tokens += request.prompt_tokens;
  tenant.output_tokens += request.output_tokens;
  if (!request.accounts) return;
  ++run.num_accounted;
  run.work += request.accounts->work;
  for (const TimeCause cause : Breakdown::keys())
    run.seconds_by_cause[cause] += to_seconds(request.time_of_choices[cause]);
  tenant.recorded_bill += request.accounts->bill;
}

}  // namespace

void Run::add(const Entry& entry) {
  ++num_entries;
  first_time = std::min(first_time, entry.time);
  last_time = std::max(last_time, entry.time);
  std::visit(Overloaded{[](std::monostate) {},
                        [&](const StartEntry& start) { ++totals_of(starts, start.model_name); },
                        [&](const StepEntry& step) { add_step(*this, step); },
                        [&](const RequestEntry& request) { add_request(*this, request); },
                        [&](const RejectionEntry& rejection) {
                          ++totals_of(rejections, rejection.reason);
                          ++totals_of(tenants, rejection.tenant).rejected;
                        }},
             entry.content);
}

}  // namespace troupe::report
