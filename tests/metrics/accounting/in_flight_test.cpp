#include <boost/json/value.hpp>

#include "metrics/ledger.hpp"
#include "metrics/record_json.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

/// One slot. Red's request has held it since 10 ms, for a step that has not landed. Two of blue's
/// have waited since 20 and 30 ms.
struct OneSlot {
  OneSlot() {
    enter(1, "red", 10ms,
          {{event_of(1, 10ms, event::Scheduled{})},
           {.planned = {std::make_shared<const StepParts>(
                StepParts{{.choice = {RequestId{1}}, .num_rows = 10, .is_prefill = true}})},
            .kv_shares = {{RequestId{1}, whole_block}}}});
    enter(2, "blue", 20ms, {});
    enter(3, "blue", 30ms, {});
  }

  static ChoiceEvent event_of(std::uint64_t id, Duration time, decltype(ChoiceEvent::what) what) {
    return {{RequestId{id}}, TimePoint(time), std::move(what)};
  }

  void enter(std::uint64_t id, const std::string& tenant, Duration time, StepReport report) {
    const AcceptedPrompt prompt{std::make_shared<const std::vector<TokenId>>(10),
                                std::make_shared<const SamplingRules>()};
    ledger.open({.id = RequestId{id},
                 .name = std::to_string(id),
                 .arrival = TimePoint(time - 1ms),
                 .prompts = {prompt},
                 .tenant = tenant},
                TimePoint(time), {});
    report.events.insert(report.events.begin(), event_of(id, time, event::Queued{}));
    apply(std::move(report), time);
  }

  void apply(StepReport report, Duration time) {
    report.totals.time = TimePoint(time);
    ledger.apply(report, TimePoint(time));
  }

  boost::json::value shown(const std::string& id, const Viewer& viewer = {}) const {
    return in_flight_object(ledger.in_flight({.id = id}, TimePoint(100ms)).at(0), viewer);
  }

  Ledger ledger{0, {.max_num_seqs = 1, .max_num_batched_tokens = 16, .num_blocks = 8}};
};

TEST_CASE("a request in flight shows what it is doing, and its account up to the present") {
  const OneSlot story;
  const boost::json::value running = story.shown("1");
  CHECK(running.at("state") == "prefilling");
  CHECK(running.at("outcome").is_null());
  CHECK(running.at_pointer("/metrics/choices/0/finish_reason").is_null());
  CHECK(running.at_pointer("/metrics/e2e_time_ms") == 91.0);
  CHECK(running.at_pointer("/metrics/breakdown_ms/own") == 90.0);
  const boost::json::value waiting = story.shown("2");
  CHECK(waiting.at("state") == "waiting_for_slot");
  CHECK(waiting.at_pointer("/metrics/breakdown_ms/waiting_for_slot") == 80.0);
}

TEST_CASE("requests in flight come oldest first, by tenant and up to a limit") {
  const OneSlot story;
  const auto ids = [&](const InFlightQuery& query) {
    std::string all;
    for (const auto& each : story.ledger.in_flight(query, TimePoint(1s))) all += each.record.id;
    return all;
  };
  CHECK(ids({}) == "123");
  CHECK(ids({.limit = 2}) == "12");
  CHECK(ids({.tenant = "blue", .limit = 1}) == "2");
  CHECK(ids({.tenant = "blue", .id = "1"}).empty());
}

TEST_CASE("only the operator and its own tenant learn which request caused a delay") {
  const OneSlot story;
  const auto culprit = [&](const Viewer& viewer) {
    return story.shown("2", viewer).at_pointer("/metrics/delayed_by/0");
  };
  CHECK(culprit({}).at("id") == "1");
  CHECK(culprit({"red"}).at("tenant") == "red");
  CHECK(culprit({"blue"}).at("id").is_null());
  CHECK(culprit({"blue"}).at("tenant").is_null());
  CHECK(culprit({"blue"}).at("time_ms") == 10.0);  // As far as the last report.
  const RequestRecord record = story.ledger.in_flight({.id = "2"}, TimePoint(1s)).at(0).record;
  CHECK(metrics_object(record).at("delayed_by").at(0).at("id").is_null());
}

TEST_CASE("a choice that yields its slot waits from then on, and is not preempted") {
  OneSlot story;
  CHECK(story.ledger.gauges().waiting_since == TimePoint(19ms));
  story.apply({{OneSlot::event_of(1, 40ms, event::Yielded{}),
                OneSlot::event_of(2, 40ms, event::Scheduled{}),
                OneSlot::event_of(3, 40ms, event::Ended{})}},
              40ms);
  const Gauges gauges = story.ledger.gauges();
  CHECK(gauges.waiting_since == TimePoint(40ms));
  CHECK(gauges.waiting == 1);
  CHECK(gauges.preempted == 0);
  CHECK(story.shown("1").at_pointer("/metrics/breakdown_ms/waiting_for_slot") == 60.0);
  CHECK(story.shown("1").at_pointer("/metrics/num_preemptions") == 0);
}

TEST_CASE("with a slot free, a choice is ready unless the scheduler keeps that slot from it") {
  const bool is_kept = GENERATE(false, true);
  OneSlot story;
  story.apply({{OneSlot::event_of(1, 40ms, event::Ended{})}, {.short_of_slots = is_kept}}, 40ms);
  const boost::json::value waiting = story.shown("2");
  CHECK(waiting.at("state") == (is_kept ? "waiting_for_slot" : "ready"));
  CHECK(waiting.at_pointer("/metrics/breakdown_ms/waiting_for_slot") == (is_kept ? 80.0 : 20.0));
  CHECK(waiting.at_pointer("/metrics/breakdown_ms/others_prefill") == (is_kept ? 0.0 : 60.0));
}

}  // namespace
}  // namespace troupe
