#include "core/kv/block_pool.hpp"
#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

TEST_CASE("an evicted block tells its age, its idle time and the gaps among its last four hits") {
  const double share = GENERATE(0.0, 1.0);
  BlockPool pool(1, true, share);
  const BlockId id = pool.allocate();
  pool.publish(id, {1, 1}, {});
  pool.release(id);
  CHECK(pool.take_evicted(TimePoint(1s)).empty());
  for (const Duration time : {2s, 4s, 8s, 16s, 32s}) {
    pool.share(id);
    pool.take_evicted(TimePoint(time));
    pool.release(id);
    pool.take_evicted(TimePoint(time + 1s));
  }
  pool.allocate();
  const std::vector<BlockStay> stays = pool.take_evicted(TimePoint(40s));
  REQUIRE(stays.size() == (share > 0 ? 1 : 0));
  if (stays.empty()) return;
  CHECK(stays[0].lifetime == 39s);
  CHECK(stays[0].idle_time == 7s);
  CHECK(stays[0].reuse_gaps == std::vector<Duration>{4s, 8s, 16s});
}

TEST_CASE("about the stated share of the blocks is followed") {
  Residency residency(0.1);
  int count = 0;
  for (int i = 0; i < 10'000; ++i) count += residency.picks() ? 1 : 0;
  CHECK(count == Approx(1000).margin(4 * 30));  // The standard deviation is 30.
}

}  // namespace
}  // namespace troupe
