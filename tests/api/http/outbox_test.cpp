#include "api/http/outbox.hpp"

#include <string>

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

struct OneClient {
  TimePoint now = TimePoint() + 1h;
  Backlogs backlogs{1 << 20};
  int num_cuts = 0;
  Outbox outbox{backlogs, [this] { ++num_cuts; }};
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

TEST_CASE_METHOD(OneClient, "only an open stream counts among the backlogs") {
  const bool is_stream = GENERATE(false, true);
  const bool has_closed = GENERATE(false, true);
  if (is_stream) outbox.begin_stream();
  outbox.pending().assign(2 << 20, 'x');
  outbox.begin_write(now);
  if (has_closed) outbox.end_reply();
  backlogs.trim(now + 2s);
  CHECK(num_cuts == (is_stream && !has_closed ? 1 : 0));
}

}  // namespace
}  // namespace troupe
