// A stat logger that throws and one that sticks, beside a sound one that shows what was posted.
// They run on threads of their own, as in production, and nothing that they do reaches an actor.
#pragma once

#include <future>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>

#include "metrics/loggers/logger_set.hpp"
#include "tests/actors/books_audit.hpp"
#include "tests/actors/expect.hpp"
#include "tests/actors/simulator/hazard.hpp"

namespace troupe::test {

class FaultyLoggers {
 public:
  FaultyLoggers(std::shared_ptr<LoggerSet> set, int calls_per_throw) : set_(std::move(set)) {
    throwing_->before_call = [calls_per_throw, count = 0]() mutable {
      if (++count % calls_per_throw == 0) throw std::runtime_error("the disk is on fire");
    };
    stuck_->before_call = [released = release_.get_future().share()] { released.wait(); };
    set_->add({.name = "sound", .logger = sound_});
    // A thread wakes early only for a queue that is filling.
    set_->add({.name = "throwing", .logger = throwing_, .limits = {.request_bytes = 4 << 10}});
    set_->add({.name = "stuck", .logger = stuck_, .limits = {1, 1, 1}});
    set_->add({.name = "audit", .logger = audit_});
  }

  /// Stops them, and checks that every record was either delivered or counted as lost. Returns the
  /// ids of the requests that were logged.
  std::multiset<std::string> finish(HazardCounts& hazards) {
    release_.set_value();
    set_->stop(std::chrono::minutes(1));
    const std::vector<DropCount> drops = set_->drop_counts();
    EXPECT_EQUAL(drops[0].count, 0);
    EXPECT_EQUAL(throwing_->num_records + drops[1].count, sound_->num_records);
    EXPECT_EQUAL(stuck_->num_records + drops[2].count, sound_->num_records);
    audit_->check();
    hazards.add(Hazard::throwing_logger, throwing_->num_calls > throwing_->num_records);
    hazards.add(Hazard::stuck_logger, drops[2].count > 0);
    return sound_->request_ids;
  }

 private:
  struct Tally final : StatLogger {
    void on_step(const StepStats&) override { count(); }
    void on_rejection(RejectReason) override { count(); }
    void on_request(const RequestRecord& record) override {
      count();
      request_ids.insert(record.id);
    }
    void count() {
      ++num_calls;
      before_call();
      ++num_records;
    }

    std::function<void()> before_call = [] {};
    int num_calls = 0;
    int num_records = 0;
    std::multiset<std::string> request_ids;
  };

  std::shared_ptr<LoggerSet> set_;
  std::promise<void> release_;
  std::shared_ptr<BooksAudit> audit_ = std::make_shared<BooksAudit>();
  std::shared_ptr<Tally> sound_ = std::make_shared<Tally>();
  std::shared_ptr<Tally> throwing_ = std::make_shared<Tally>();
  std::shared_ptr<Tally> stuck_ = std::make_shared<Tally>();
};

}  // namespace troupe::test
