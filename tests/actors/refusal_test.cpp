// Which exceptions in a preparer fail one request, and which stop the engine.
#include "actors/refusal.hpp"

#include <new>
#include <stdexcept>

#include "core/support/check.hpp"
#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("an exception in preparing becomes the refusal of that request") {
  const auto refusal = [](const auto& error) {
    return refusal_for(std::make_exception_ptr(error));
  };
  const RequestError own = refusal(RequestError("prompt", "long", RejectReason::too_long));
  CHECK(own.field() == "prompt");
  CHECK(own.reason() == RejectReason::too_long);
  CHECK(refusal(std::bad_alloc()).reason() == RejectReason::queue_full);
  CHECK(refusal(std::length_error("too wide")).reason() == RejectReason::invalid);
  CHECK_THAT(refusal(std::runtime_error("two\nlines")).what(), contains(R"("two\nlines")"));
}

TEST_CASE("a broken invariant in preparing is not made a refusal") {
  const auto prepare = [] {
    try {
      fail_check("false", "file", 1);
    } catch (const std::exception&) {
      return refusal_for(std::current_exception());
    }
  };
  CHECK_THROWS_WITH(prepare(), contains("broken invariant"));
}

}  // namespace
}  // namespace troupe::test
