// How many prompt tokens a step may take. Times are binary fractions, so the counts are exact.
#include "core/scheduling/prefill_pacer.hpp"

#include "tests/support/catch.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

constexpr Duration decode_time =
    15625us;  ///< 1/64 s, so ten of them fit 80 tokens at 512 a second.

PrefillPacer pacer_at_512_tokens_a_second() {
  PrefillPacer pacer({});
  pacer.note({.prefill_tokens = 512, .duration = 1s});
  for (int i = 0; i < 2; ++i) pacer.note({.decode_tokens = 1, .duration = decode_time});
  return pacer;
}

TEST_CASE("beside streams, prompts get the time of ten decode steps, and alone of thirty") {
  const PrefillPacer pacer = pacer_at_512_tokens_a_second();
  CHECK(pacer.max_tokens(1) == 80);
  CHECK(pacer.max_tokens(0) == 240);
}

TEST_CASE("prompts may have four tokens for each choice that decodes") {
  CHECK(pacer_at_512_tokens_a_second().max_tokens(100) == 400);
}

TEST_CASE("before any step is measured, only streams limit a prompt") {
  const PrefillPacer pacer({.min_tokens = 7});
  CHECK(pacer.max_tokens(1) == 7);
  CHECK(pacer.max_tokens(0) > 1'000'000);
}

TEST_CASE("two slow steps in a row lower the limit, for recomputed tokens too") {
  PrefillPacer pacer = pacer_at_512_tokens_a_second();
  pacer.note({.prefill_tokens = 63, .decode_tokens = 1, .duration = 250ms});
  pacer.note({.decode_tokens = 1, .recomputed_tokens = 63, .duration = 250ms});
  CHECK(pacer.max_tokens(1) == 40);
}

TEST_CASE("a step in which the process was suspended changes no limit") {
  PrefillPacer pacer = pacer_at_512_tokens_a_second();
  pacer.note({.prefill_tokens = GENERATE(0, 80), .decode_tokens = 1, .duration = 1h});
  CHECK(pacer.max_tokens(1) == 80);
}

TEST_CASE("a suspension in the very first decode step does not lift the limit") {
  PrefillPacer pacer({});
  pacer.note({.prefill_tokens = 512, .duration = 1s});
  pacer.note({.decode_tokens = 1, .duration = 1h});
  CHECK(pacer.max_tokens(1) == Pacing{}.min_tokens);
}

TEST_CASE("a device with cheap rows reaches large steps at once, and short prompts keep it there") {
  // A step takes 10 ms and 0.04 ms a row, so 2,250 rows fit in ten decode steps.
  PrefillPacer pacer({});
  const auto run = [&](int num_tokens) {
    pacer.note({.prefill_tokens = num_tokens,
                .decode_tokens = 1,
                .duration = 10ms + (num_tokens + 1) * 40us});
  };
  for (const int num_tokens : {8, 0, 0}) run(num_tokens);
  for (int i = 0; i < 3; ++i) run(pacer.max_tokens(1));
  CHECK(pacer.max_tokens(1) >= 2048);
  for (int i = 0; i < 10; ++i) run(8);
  CHECK(pacer.max_tokens(1) >= 2048);
  CHECK(pacer.max_tokens(1) <= 2260);
}

TEST_CASE("steps that take no measurable time put no limit on prompts") {
  PrefillPacer pacer({});
  pacer.note({.prefill_tokens = 512});
  CHECK(pacer.max_tokens(1) > 1'000'000);
}

}  // namespace
}  // namespace troupe::test
