#include "tools/cli/memory_defaults.hpp"

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

TEST_CASE("a default shrinks to a power of two within a sixteenth of the free memory") {
  constexpr std::int64_t mib = 1 << 20;
  CHECK(fit_to_memory(512 * mib, 100'000 * mib) == 512 * mib);
  CHECK(fit_to_memory(512 * mib, 8192 * mib) == 512 * mib);
  CHECK(fit_to_memory(512 * mib, 8191 * mib) == 256 * mib);
  CHECK(fit_to_memory(512 * mib, 2040 * mib) == 64 * mib);
  CHECK(fit_to_memory(512 * mib, 0) == 32 * mib);
}

}  // namespace
}  // namespace troupe
