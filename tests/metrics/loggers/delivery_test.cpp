#include <future>

#include "metrics/loggers/logger_set.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;
using Calls = std::vector<std::string>;

/// Far longer than any logger here needs.
constexpr auto patience = 60s;

StatRecord step() {
  return std::make_shared<const StepStats>();
}

StatRecord request(const std::string& id, int num_choices = 1) {
  return std::make_shared<const RequestRecord>(
      RequestRecord{.id = id, .choices = std::vector<ChoiceRecord>(num_choices)});
}

StatRecord rejection(RejectReason reason) {
  return std::make_shared<const RejectionRecord>(RejectionRecord{.reason = reason});
}

/// Runs `act` with the name of each call, and keeps the names of the records that it survives.
struct ScriptedLogger final : StatLogger {
  void on_start(const EngineInfo&) override { note("start"); }
  void on_step(const StepStats&) override { note("step"); }
  void on_request(const RequestRecord& record) override { note(record.id); }
  void on_rejection(RejectReason reason) override { note(std::string(name_of(reason))); }
  void flush() override {
    act("flush");
    num_flushed = calls.size();
  }

  void note(const std::string& call) {
    act(call);
    calls.push_back(call);
  }

  std::function<void(const std::string&)> act = [](const std::string&) {};
  Calls calls;
  std::size_t num_flushed = 0;
};

/// Holds a logger inside its `on_start`.
struct Gate {
  std::promise<void> entered;
  std::promise<void> opened;
};

struct Fixture {
  void start(LoggerSetup setup = {}) {
    setup.name = "mine";
    setup.logger = logger;
    loggers.add(std::move(setup));
    loggers.start({});
  }

  std::shared_ptr<Gate> start_blocked(LoggerSetup setup = {}) {
    auto gate = std::make_shared<Gate>();
    logger->act = [gate](const std::string& call) {
      if (call != "start") return;
      gate->entered.set_value();
      gate->opened.get_future().wait();
    };
    start(std::move(setup));
    gate->entered.get_future().wait();
    return gate;
  }

  std::int64_t num_dropped() const { return loggers.drop_counts().at(0).count; }

  std::shared_ptr<ScriptedLogger> logger = std::make_shared<ScriptedLogger>();
  LoggerSet loggers;
};

TEST_CASE("a record's size includes its samples and its choices") {
  const StatRecord sampled =
      std::make_shared<const StepStats>(StepStats{.samples = {.itl = std::vector<Duration>(100)}});
  CHECK(bytes_of(sampled) - bytes_of(step()) == 100 * sizeof(Duration));
  CHECK(bytes_of(request("a", 11)) - bytes_of(request("a", 1)) == 10 * sizeof(ChoiceRecord));
}

TEST_CASE("a queue that is full of steps still takes requests and rejections") {
  RecordQueue queue({.step_bytes = 2 * bytes_of(step())});
  CHECK(queue.push(step()));
  CHECK_FALSE(queue.is_filling());
  CHECK(queue.push(step()));
  CHECK(queue.is_filling());
  CHECK_FALSE(queue.push(step()));
  CHECK(queue.push(request("a")));
  CHECK(queue.push(rejection(RejectReason::invalid)));
  queue.pop();
  CHECK(queue.push(step()));
}

TEST_CASE("a record larger than its room is taken only when none of its kind waits") {
  RecordQueue queue({.request_bytes = 1});
  CHECK(queue.push(request("a")));
  CHECK_FALSE(queue.push(request("b")));
}

TEST_CASE_METHOD(Fixture, "stopping delivers every record in order, flushes and lets go") {
  start();
  for (const StatRecord& record : {step(), request("a"), rejection(RejectReason::too_long), step()})
    loggers.post(record);
  loggers.stop(patience);
  CHECK(logger->calls == Calls{"start", "step", "a", "too_long", "step"});
  CHECK(logger->num_flushed == 5);
  CHECK(logger.use_count() == 1);
  CHECK(num_dropped() == 0);
}

TEST_CASE_METHOD(Fixture, "a logger added late gets the configuration, then only what follows") {
  loggers.start({});
  loggers.post(request("early"));
  loggers.add({.name = "late", .logger = logger});
  loggers.post(request("late"));
  loggers.stop(patience);
  CHECK(logger->calls == Calls{"start", "late"});
}

TEST_CASE_METHOD(Fixture, "a logger gets no call if the engine never starts") {
  int num_calls = 0;
  logger->act = [&](const std::string&) { ++num_calls; };
  loggers.add({.name = "mine", .logger = logger});
  loggers.stop(patience);
  CHECK(num_calls == 0);
}

TEST_CASE_METHOD(Fixture, "a blocked logger loses exactly what does not fit its queue") {
  const auto gate = start_blocked({.limits = {.step_bytes = 3 * bytes_of(step())}});
  for (int i = 0; i < 1000; ++i) loggers.post(step());
  loggers.post(request("a"));
  CHECK(num_dropped() == 997);
  gate->opened.set_value();
  loggers.stop(patience);
  CHECK(logger->calls == Calls{"start", "step", "step", "step", "a"});
  CHECK(num_dropped() == 997);
}

TEST_CASE_METHOD(Fixture, "a logger that is stuck at shutdown is left, and its records counted") {
  bool was_abandoned = false;
  const auto gate = start_blocked({.on_abandoned = [&] { was_abandoned = true; }});
  for (int i = 0; i < 5; ++i) loggers.post(step());
  loggers.stop(0s);
  CHECK(was_abandoned);
  CHECK(num_dropped() == 1 + 5);
  gate->opened.set_value();
}

TEST_CASE_METHOD(Fixture, "a call that throws loses one record, and the calls go on") {
  logger->act = [](const std::string& call) {
    if (call == "a") throw std::runtime_error("no");
    if (call == "c") throw 7;
  };
  start();
  for (const char* id : {"a", "b", "c", "d"}) loggers.post(request(id));
  loggers.stop(patience);
  CHECK(logger->calls == Calls{"start", "b", "d"});
  CHECK(num_dropped() == 2);
}

TEST_CASE_METHOD(Fixture, "a flush that throws loses each record since the last, once") {
  logger->act = [](const std::string& call) {
    if (call == "flush" || call == "b") throw std::runtime_error("no");
  };
  start();
  for (const char* id : {"a", "b", "c"}) loggers.post(request(id));
  loggers.stop(patience);
  CHECK(num_dropped() == 3);
}

TEST_CASE_METHOD(Fixture, "a logger is flushed while no records come") {
  std::promise<void> flushed_twice;
  int num_flushes = 0;
  logger->act = [&](const std::string& call) {
    if (call == "flush" && ++num_flushes == 2) flushed_twice.set_value();
  };
  start();
  CHECK(flushed_twice.get_future().wait_for(patience) == std::future_status::ready);
  loggers.stop(patience);
}

TEST_CASE_METHOD(Fixture, "a logger of requests alone neither gets nor loses steps") {
  start({.requests_only = true, .limits = {.step_bytes = 1}});
  for (const StatRecord& record : {step(), step(), rejection(RejectReason::invalid), request("a")})
    loggers.post(record);
  loggers.stop(patience);
  CHECK(logger->calls == Calls{"start", "a"});
  CHECK(num_dropped() == 0);
}

TEST_CASE("a repeated name gets a number") {
  LoggerSet loggers;
  for (const char* name : {"jsonl", "jsonl", "exec", "jsonl"})
    loggers.add({.name = name, .logger = std::make_shared<StatLogger>()});
  Calls names;
  for (const DropCount& drops : loggers.drop_counts()) names.push_back(drops.logger);
  CHECK(names == Calls{"jsonl", "jsonl-2", "exec", "jsonl-3"});
}

}  // namespace
}  // namespace troupe
