#include "api/http/outbox.hpp"

#include <string>

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

struct OneClient {
  TimePoint now = TimePoint() + 1h;
  Outbox outbox;
};

TEST_CASE_METHOD(OneClient, "bytes gather while a write is under way, and go out in order") {
  outbox.pending() += "abc";
  CHECK(outbox.begin_write(now) == "abc");
  outbox.pending() += "de";
  CHECK(outbox.begin_write(now).empty());
  outbox.pending() += "f";
  outbox.end_write(1);
  CHECK(outbox.begin_write(now) == "bc");
  outbox.end_write(2);
  CHECK_FALSE(outbox.is_empty());
  CHECK(outbox.begin_write(now) == "def");
  outbox.end_write(3);
  CHECK(outbox.is_empty());
}

TEST_CASE_METHOD(OneClient, "a client that reads may be eight times the limit behind") {
  outbox.pending() += "head";
  outbox.begin_write(now);
  outbox.pending().assign(100, 'x');
  CHECK_FALSE(outbox.is_left_unread(100, now + 1h));
  outbox.pending().assign(800, 'x');
  CHECK_FALSE(outbox.is_left_unread(100, now + 1s));
  CHECK(outbox.is_left_unread(100, now + 1001ms));
  outbox.pending().assign(808, 'x');
  CHECK(outbox.is_left_unread(100, now));
}

TEST_CASE_METHOD(OneClient, "a client lags once a byte has waited for over a second") {
  CHECK_FALSE(outbox.is_lagging(now));
  outbox.pending() += "abc";
  outbox.begin_write(now);
  outbox.pending() += "de";
  outbox.begin_write(now + 500ms);
  CHECK(outbox.size_bytes() == 5);
  CHECK_FALSE(outbox.is_lagging(now + 1s));
  CHECK(outbox.is_lagging(now + 1001ms));
  outbox.end_write(3);
  outbox.begin_write(now + 1200ms);
  CHECK_FALSE(outbox.is_lagging(now + 1500ms));
  CHECK(outbox.is_lagging(now + 1501ms));
}

}  // namespace
}  // namespace troupe
