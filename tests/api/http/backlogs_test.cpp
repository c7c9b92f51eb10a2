#include "api/http/backlogs.hpp"

#include <string>

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t mib = 1 << 20;

struct Streams {
  TimePoint now = TimePoint() + 1h;
  Backlogs backlogs{4 * mib};
  std::string cut;
  Backlogs::Entry a{[this] { cut += 'a'; }};
  Backlogs::Entry b{[this] { cut += 'b'; }};
  Backlogs::Entry c{[this] { cut += 'c'; }};

  const std::string& cut_so_far() {
    backlogs.trim(now);
    return cut;
  }
};

TEST_CASE_METHOD(Streams, "streams are cut off, furthest behind first, until the rest fit") {
  backlogs.set(a, 2 * mib, now - 5s);
  backlogs.set(b, mib, now - 9s);
  backlogs.set(c, mib, now - 7s);
  CHECK(cut_so_far().empty());
  backlogs.set(a, 3 * mib + 1, now - 5s);
  CHECK(cut_so_far() == "bc");
  CHECK(cut_so_far() == "bc");
}

TEST_CASE_METHOD(Streams, "a stream that keeps up is not cut off, whatever its burst") {
  backlogs.set(a, 100 * mib, now - 1s);
  backlogs.set(b, mib, now - 2s);
  CHECK(cut_so_far() == "b");
  now += 1ms;
  CHECK(cut_so_far() == "ba");
}

TEST_CASE_METHOD(Streams, "a backlog that is small, or has been read, does not count") {
  backlogs.set(a, 64 << 10, now - 9s);
  backlogs.set(b, 3 * mib, now - 8s);
  backlogs.set(b, 0);
  backlogs.set(c, 4 * mib, now - 7s);
  CHECK(cut_so_far().empty());
  backlogs.set(c, 5 * mib, now - 7s);
  CHECK(cut_so_far() == "c");
}

}  // namespace
}  // namespace troupe
