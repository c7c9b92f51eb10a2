#include "api/routes/refusal_log.hpp"

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

TEST_CASE("after twenty lines one comes each second, with the number that were skipped") {
  LineAllowance allowance;
  const TimePoint start = TimePoint() + 1h;
  for (int line = 0; line < 20; ++line) CHECK(allowance.take(start) == 0);
  CHECK_FALSE(allowance.take(start));
  CHECK_FALSE(allowance.take(start + 999ms));
  CHECK(allowance.take(start + 1s) == 2);
  CHECK_FALSE(allowance.take(start + 1s));

  CHECK(allowance.take(start + 1h) == 1);
  for (int line = 1; line < 20; ++line) CHECK(allowance.take(start + 1h) == 0);
  CHECK_FALSE(allowance.take(start + 1h));
}

}  // namespace
}  // namespace troupe
