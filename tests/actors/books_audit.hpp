// A stat logger that checks that the records, with what came too late for them, add up to the
// steps.
#pragma once

#include <cmath>
#include <map>
#include <string>

#include "metrics/stat_logger.hpp"
#include "tests/actors/expect.hpp"

namespace troupe::test {

class BooksAudit final : public StatLogger {
 public:
  void on_step(const StepStats& stats) override {
    gauges_[stats.engine] = stats.gauges;
    if (stats.work) {
      computed += stats.work->total_tokens();
      used.device_time += stats.work->duration;
    }
    used.kv_block_seconds += stats.kv_block_seconds;
    settled += stats.settled_work;
    late_work += stats.late_work;
    late_bill += stats.late_bill;
    for (const TenantUse& use : stats.tenants) billed[use.tenant] += use.bill;
    unnamed_samples_ += std::ssize(stats.samples.arrival_to_first_token) -
                        std::ssize(stats.samples.first_token_senders);
    if (stats.samples.itl.empty() == stats.samples.longest_gap_sender.has_value())
      ++unnamed_samples_;
    if ((stats.gauges.waiting > 0) != stats.gauges.waiting_since.has_value()) ++undated_waits_;
  }

  void on_request(const RequestRecord& record) override {
    recorded_work_ += record.work;
    recorded_[record.tenant] += record.bill;
  }

  /// Call it once the logger has stopped. Throws if a sum is wrong.
  void check() const {
    EXPECT_EQUAL(unnamed_samples_, 0);
    EXPECT_EQUAL(undated_waits_, 0);
    Bill all_billed;
    for (const auto& [tenant, bill] : billed) all_billed += bill;
    expect_same(all_billed, used);
    for (const auto& [engine, gauges] : gauges_) {
      if (gauges.requests_in_flight > 0) return;  // The metrics actor died before they ended.
    }
    Bill all_recorded = late_bill;
    for (const auto& [tenant, bill] : recorded_) {
      TROUPE_CHECK(bill.device_time <= billed.at(tenant).device_time);
      all_recorded += bill;
    }
    expect_same(all_recorded, used);
    EXPECT_EQUAL(settled.total(), computed);
    EXPECT_EQUAL((WorkTokens(recorded_work_) += late_work).parts, settled.parts);
  }

  std::int64_t computed = 0;
  WorkTokens settled;
  WorkTokens late_work;
  Bill used;
  Bill late_bill;
  std::map<std::string, Bill> billed;

 private:
  static void expect_same(const Bill& sum, const Bill& whole) {
    EXPECT_EQUAL(sum.device_time.count(), whole.device_time.count());
    TROUPE_CHECK(std::abs(sum.kv_block_seconds - whole.kv_block_seconds) <=
                 1e-7 * whole.kv_block_seconds);
  }

  std::map<int, Gauges> gauges_;
  std::map<std::string, Bill> recorded_;
  WorkTokens recorded_work_;
  std::int64_t unnamed_samples_ = 0;
  int undated_waits_ = 0;
};

}  // namespace troupe::test
