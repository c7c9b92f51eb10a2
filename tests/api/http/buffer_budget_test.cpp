#include "api/http/buffer_budget.hpp"

#include <string>

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

constexpr std::int64_t mib = 1 << 20;

struct ThreeShares {
  BufferBudget budget{10 * mib};
  std::string evicted;
  BufferShare a{budget, [this] { evicted += 'a'; }};
  BufferShare b{budget, [this] { evicted += 'b'; }};
  BufferShare c{budget, [this] { evicted += 'c'; }};
};

TEST_CASE_METHOD(ThreeShares,
                 "bodies, replies and unread streams fit one limit, largest out first") {
  a.claim(3 * mib, "a body");
  b.set_unread(5 * mib);
  c.grow(2 * mib, "a reply");
  CHECK(evicted.empty());
  c.grow(1, "a reply");
  CHECK(evicted == "b");
  CHECK_THROWS_AS(c.grow(5 * mib, "a reply"), RequestError);
  CHECK(evicted == "bc");
  CHECK(c.eviction().value_or(RequestError("", "")).reason() == RejectReason::queue_full);
  CHECK_THROWS_AS(b.claim(1, "more"), RequestError);
  a.claim(7 * mib, "all the rest");
}

TEST_CASE_METHOD(ThreeShares, "a reply under way evicts a larger body, which a new body cannot") {
  a.claim(10 * mib, "a body");
  CHECK_THROWS_AS(b.claim(mib, "a body"), RequestError);
  c.grow(64 << 10, "a small reply");
  CHECK(evicted.empty());
  c.grow(1, "a reply");
  CHECK(evicted == "a");
}

TEST_CASE_METHOD(ThreeShares, "a body that was let in may have a small reply, though all is full") {
  a.claim(5 * mib, "a body");
  b.claim(5 * mib, "a body");
  a.grow(64 << 10, "a small reply");
  b.set_unread(0);
  CHECK_THROWS_AS(c.claim(mib, "a body"), RequestError);
  CHECK(evicted.empty());
}

TEST_CASE_METHOD(ThreeShares, "among equal bodies, the reply under way is not the one to go") {
  a.claim(5 * mib, "a body");
  b.claim(5 * mib, "a body");
  a.grow(mib, "a reply");
  CHECK(evicted == "b");
  CHECK_THROWS_AS(c.claim(5 * mib, "a body"), RequestError);
  CHECK(evicted == "b");
}

TEST_CASE_METHOD(ThreeShares, "the room of an evicted body goes to no new one until it is freed") {
  {
    BufferShare queued(budget, [this] { evicted += 'q'; });
    queued.claim(8 * mib, "a body");
    a.grow(3 * mib, "a reply");
    CHECK_THROWS_WITH(b.claim(7 * mib, "a body"), test::contains(std::to_string((8 + 3) * mib)));
    c.claim(BufferShare::small_bytes, "a small body");
  }
  b.claim(6 * mib, "a body");
  CHECK(evicted == "q");
}

TEST_CASE_METHOD(ThreeShares, "a new body evicts only output that is larger than itself") {
  a.grow(4 * mib, "a reply");
  b.set_unread(6 * mib);
  CHECK_THROWS_AS(c.claim(6 * mib, "a body"), RequestError);
  CHECK(evicted.empty());
  c.claim(70'000, "a body");
  CHECK(evicted == "b");
}

TEST_CASE_METHOD(ThreeShares, "unread bytes count once beside their claim, and not when read") {
  a.claim(6 * mib, "an echo");
  a.set_unread(7 * mib);
  CHECK(a.size_bytes() == 7 * mib);
  a.set_unread(0);
  b.claim(4 * mib, "a body");
  CHECK(evicted.empty());
}

}  // namespace
}  // namespace troupe
