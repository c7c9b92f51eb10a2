#include "metrics/accounting/delay_log.hpp"

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

std::shared_ptr<const RequestName> request_named(std::string id) {
  return std::make_shared<const RequestName>(RequestName{std::move(id)});
}

std::vector<Delay> delays_since(const DelayLog& log, Duration from, const RequestName& victim) {
  Culprits culprits;
  log.add_since(TimePoint(from), victim, culprits);
  return worst_delays(culprits, 1000h);
}

TEST_CASE("a long, crowded past still names the costliest, and nobody who had left") {
  const auto early = request_named("early");
  const auto steady = request_named("steady");
  const auto burst = request_named("burst");
  DelayLog log;
  std::weak_ptr<const RequestName> brief;
  for (int second = 0; second < 10'000; ++second) {
    const auto passing = request_named("passing");
    if (second == 5000) brief = passing;
    log.mark();
    log.offer(passing, false, 0.01);
    log.offer(steady, false, 0.02);
    if (second < 1234) log.offer(early, true, 0.9);
    if (second >= 7000 && second < 7010) log.offer(burst, true, 0.5);
    log.commit(TimePoint(second * 1s), TimePoint((second + 1) * 1s));
  }
  const std::vector<Delay> delays = delays_since(log, 1234s, {});
  REQUIRE(delays.size() == 3);
  CHECK(delays[0].id == "steady");
  CHECK(to_seconds(delays[0].time) == Approx(0.02 * (10'000 - 1234)));
  CHECK(delays[1].id == "burst");
  CHECK(to_seconds(delays[1].time) == Approx(5));
  CHECK(delays[2].id == "passing");
  CHECK(delays_since(log, 1234s, *steady).at(0).id == "burst");
  CHECK(brief.expired());  // So the log does not grow with every request.
}

TEST_CASE("delays that would pass the time lost are cut in proportion") {
  const std::vector<Delay> delays = worst_delays(
      {{.name = request_named("a"), .seconds = 1}, {.name = request_named("b"), .seconds = 3}}, 2s);
  REQUIRE(delays.size() == 2);
  CHECK(delays[0].time == 1500ms);
  CHECK(delays[1].time == 500ms);
}

}  // namespace
}  // namespace troupe
