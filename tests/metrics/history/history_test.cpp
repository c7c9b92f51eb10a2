#include "metrics/history/history.hpp"

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "metrics/history/chrome_trace.hpp"
#include "metrics/history/history_json.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

const TimePoint started = TimePoint{} + 1000h;

std::shared_ptr<RequestRecord> request_between(const std::string& id, Duration arrival,
                                               Duration finish, int n = 1) {
  auto record = std::make_shared<RequestRecord>();
  record->id = id;
  record->timeline = {.arrival = started + arrival, .finished = started + finish};
  for (int index = 0; index < n; ++index)
    record->choices.push_back({.index = index, .timeline = record->timeline});
  return record;
}

struct Past {
  void finish(const std::shared_ptr<RequestRecord>& record) {
    history.add_request(record, record->timeline.finished);
  }

  std::vector<Period> points(Duration length, Duration step, Duration now) {
    return history.window(length, step, started + now, started + now).points();
  }

  std::vector<std::string> kept_ids(int num_skipped = 0) const {
    std::vector<std::string> ids;
    for (const KeptRecord& kept : history.slowest_records(num_skipped))
      ids.push_back(kept.record->id);
    return ids;
  }

  boost::json::value total_seen_by(const MaySee& may_see, Duration now) {
    const HistoryWindow window = history.window(1h, {}, started + now, started + now);
    return parse_json(history_json(window, {{started + now, 5000}, may_see})).at("total");
  }

  History history{{.time_to_first_token = 1s}, started};
};

TEST_CASE_METHOD(Past, "points begin at whole steps, leave no gap, and end now") {
  for (const auto time : {1s, 11s, 19s, 20s, 44s})
    history.add_step({.time = started + time, .output_tokens = 1}, {});
  std::vector<std::array<std::int64_t, 3>> found;
  for (const Period& point : points(30s, 9s, 45s))
    found.push_back({(point.start - started) / 1s, (point.end - started) / 1s,
                     point.tokens[TokenKind::output]});
  CHECK(found == decltype(found){{10, 20, 2}, {20, 30, 1}, {30, 40, 0}, {40, 45, 1}});
}

TEST_CASE_METHOD(Past,
                 "a window holds only what happened up to its end, and does not change later") {
  history.add_step({.time = started + 1s, .output_tokens = 1}, {});
  history.add_step({.time = started + 8s, .output_tokens = 10}, {});
  const HistoryWindow early = history.window(1h, 2s, started + 1s, started + 8s);
  const HistoryWindow before = history.window(2s, 2s, started + 3s, started + 8s);
  history.add_step({.time = started + 9s, .output_tokens = 100}, {});
  CHECK(early.points().at(0).tokens[TokenKind::output] == 11);  // An hour takes steps of 10 s.
  REQUIRE(before.points().size() == 2);
  CHECK(before.points().back().end == started + 4s);
  CHECK(history.window(1h, {}, started - 1s, started + 9s).slots.empty());
}

TEST_CASE_METHOD(Past, "a wait grows through the time in which no step ends") {
  history.add_step({.time = started + 1s}, {.waiting = 71, .waiting_since = started + 1s});
  history.add_step({.time = started + 7s}, {});
  std::vector<std::pair<int, Duration>> found;
  for (const Period& point : points(9s, 2s, 9s))
    found.emplace_back(point.peaks.waiting, point.peaks.oldest_wait);
  CHECK(found == decltype(found){{71, 1s}, {71, 3s}, {71, 5s}, {71, 6s}, {0, 0s}});
}

TEST_CASE_METHOD(Past,
                 "the slowest request is kept for an hour however many follow, and no longer") {
  finish(request_between("slow", 0s, 9s));
  for (int i = 0; i < 20'000; ++i)
    finish(request_between("quick", 9s + i * 179ms, 9s + i * 179ms + 1ms));
  CHECK(points(1h, 1h, 3599s).at(0).latencies[static_cast<int>(Latency::e2e)].slowest->id ==
        "slow");
  CHECK(kept_ids().back() == "slow");
  CHECK(kept_ids().size() <= 1800);
  CHECK(points(1h, {}, 3612s).size() == 361);
  CHECK(kept_ids().back() == "quick");
  CHECK(history.window(1h, {}, started + 240h, started + 240h).slots.size() == 1801);
  CHECK(kept_ids().empty());
}

TEST_CASE_METHOD(Past,
                 "the request of the longest gap is kept once it ends, and not its namesake") {
  history.add_step({.time = started + 3s,
                    .samples = {.itl = {1ms, 2s},
                                .longest_gap_sender = RequestName{.id = "a", .arrival = started}}},
                   {});
  finish(request_between("longer", -1s, 60s));
  finish(request_between("a", 0s, 60s, 2));
  finish(request_between("a", 1s, 60s, 3));
  CHECK(kept_ids() == std::vector<std::string>{"a", "longer"});
  CHECK(history.slowest_records(0).at(0).record->choices.size() == 2);
  CHECK(kept_ids(2) == std::vector<std::string>{"longer"});
}

TEST_CASE("an abridged record has the choices that ended last") {
  const auto record = request_between("a", 0s, 1000s, 100);
  for (ChoiceRecord& choice : record->choices) choice.timeline.finished -= choice.index * 1s;
  const KeptRecord kept = abridge(record);
  CHECK(kept.omitted_choices == 84);
  REQUIRE(kept.record->choices.size() == 16);
  for (int index = 0; index < 16; ++index) CHECK(kept.record->choices[index].index == index);
}

TEST_CASE_METHOD(Past, "a request that is slow, abandoned or refused for load is a miss") {
  const auto slow = request_between("slow", 0s, 2s);
  slow->choices[0].timeline.first_token = started + 2s;
  const auto left = request_between("left", 0s, 2s);
  left->outcome = left->choices[0].finish_reason = FinishReason::abort;
  for (const auto& record : {request_between("good", 0s, 2s), slow, left}) finish(record);
  for (const RejectReason reason : {RejectReason::overloaded, RejectReason::too_long})
    history.add_rejection({reason}, started + 2s);
  CHECK(total_seen_by([](std::string_view) { return true; }, 3s).at("requests") ==
        parse_json(R"({"stop": 2, "length": 0, "abort": 1, "error": 0, "rejected": 2, "refused": 1,
                       "within_slo": 1, "missed_slo": 3})"));
}

TEST_CASE_METHOD(Past, "a tenant sees neither the bill nor the id of another") {
  for (const auto& [tenant, end] : {std::pair{"a", 1s}, {"b", 2s}}) {
    const auto record = request_between(std::string("of-") + tenant, 0s, end);
    record->tenant = tenant;
    finish(record);
  }
  const auto seen_by = [&](std::string_view caller) {
    return total_seen_by([&](std::string_view owner) { return owner == caller; }, 3s);
  };
  CHECK(seen_by("a").at("latency").at("e2e").at("slowest").is_null());
  CHECK_FALSE(seen_by("a").at("tenants").as_object().contains("b"));
  CHECK(seen_by("b").at("latency").at("e2e").at("slowest") ==
        parse_json(R"({"id": "of-b", "tenant": "b", "time": 4997.0})"));
}

TEST_CASE("the timeline has a bound on steps and on choices, and says what it left out") {
  RecentSteps steps;
  for (int i = 0; i < 10'005; ++i)
    steps.add({.work = StepWork{.duration = 1ms, .start = started + i * 1ms}});
  CHECK(steps.since(started).front().start == started + 5ms);
  CHECK(steps.since(started + 10'004ms).size() == 2);

  const auto trace = parse_json(chrome_trace(
      {.calendar = {started + 1s, 5000}, .finished = {request_between("a", 0s, 1s, 2003)}}));
  CHECK(trace.at("otherData").at("omitted_choices") == 3);
  // The request's name, and each choice's name, whole life and intake.
  CHECK(trace.at("traceEvents").as_array().size() == 1 + 3 * 2000);
}

}  // namespace
}  // namespace troupe
