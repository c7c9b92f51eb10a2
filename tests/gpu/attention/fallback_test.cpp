#include "tests/gpu/emulation.hpp"
#include "tests/gpu/families.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a fast path of attention that is wrong is named, and the simple kernel serves",
          "[planned]") {
  const Emulation emulation({.fault = "attention"});
  const bool is_forbidden = GENERATE(false, true);
  std::vector<FastPathVerdict> verdicts;
  const auto note = [&](const FastPathVerdict& verdict) {
    if (verdict.path == "attention") verdicts.push_back(verdict);
  };
  Families families({.dtype = DType::f16, .simple_kernels = is_forbidden, .on_fast_path = note},
                    {{2, 1, 64}}, {{}}, 40);
  REQUIRE_FALSE(verdicts.empty());
  if (is_forbidden) {
    CHECK(verdicts.back().kind == FastPathVerdict::Kind::forbidden);
  } else {
    CHECK(verdicts.back().kind == FastPathVerdict::Kind::failed);
    CHECK_THAT(verdicts.back().detail, Catch::Contains("2 heads of 64 with 1 KV heads") &&
                                           Catch::Contains("differs from the simple kernel"));
  }
  const std::vector<Chunk> step{{0, 0, 40}};
  check_close(families.attend(step), families.expected(step));
}

}  // namespace
}  // namespace troupe::test
