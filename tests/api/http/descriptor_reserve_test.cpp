#include "api/http/descriptor_reserve.hpp"

#include <string>

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

TEST_CASE("the last descriptors go half to probes and half to files") {
  CHECK(seat_of(991, 1024) == Seat::ordinary);
  CHECK(seat_of(992, 1024) == Seat::reserve);
  CHECK(seat_of(1007, 1024) == Seat::reserve);
  CHECK(seat_of(1008, 1024) == Seat::none);
  CHECK(seat_of(11, 16) == Seat::ordinary);
  CHECK(seat_of(13, 16) == Seat::reserve);
  CHECK(seat_of(14, 16) == Seat::none);
}

TEST_CASE("a limit on connections has sixteen more for probes") {
  CHECK(seat_among(3, 4) == Seat::ordinary);
  CHECK(seat_among(4, 4) == Seat::reserve);
  CHECK(seat_among(19, 4) == Seat::reserve);
  CHECK(seat_among(20, 4) == Seat::none);
  CHECK(seat_among(1'000'000, 0) == Seat::ordinary);
}

struct FullServer {
  TimePoint start = TimePoint() + 1h;
  DescriptorReserve reserve;
  Seat next = Seat::reserve;
  std::string closed;
  DescriptorReserve::Entry a{[this] { close('a'); }};
  DescriptorReserve::Entry b{[this] { close('b'); }};

  void close(char name) {
    closed += name;
    next = Seat::ordinary;
  }
  Seat seat_at(Duration time) {
    return reserve.make_room([this] { return next; }, start + time);
  }
};

TEST_CASE_METHOD(FullServer, "clients wait only at the start of a shortage") {
  CHECK(seat_at(0ms) == Seat::none);
  CHECK(seat_at(749ms) == Seat::none);
  CHECK(seat_at(750ms) == Seat::reserve);
  CHECK(seat_at(60s) == Seat::reserve);
  next = Seat::ordinary;
  CHECK(seat_at(70s) == Seat::ordinary);
  next = Seat::reserve;
  CHECK(seat_at(80s) == Seat::none);
}

TEST_CASE_METHOD(FullServer, "only as many idle connections are closed as must be, in their time") {
  reserve.set_idle(a, start + 200ms);
  reserve.set_idle(b, start + 100ms);
  CHECK(seat_at(99ms) == Seat::none);
  CHECK(seat_at(300ms) == Seat::ordinary);
  CHECK(closed == "b");
  next = Seat::reserve;
  reserve.set_busy(a);
  CHECK(seat_at(400ms) == Seat::none);
  CHECK(closed == "b");
}

}  // namespace
}  // namespace troupe
