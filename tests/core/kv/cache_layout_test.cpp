// What one sequence needs of a cache with several groups.
#include "core/kv/cache_layout.hpp"

#include "tests/support/catch.hpp"

namespace troupe {
namespace {

CacheLayout layout_of(CacheGroups groups) {
  return CacheLayout({.max_num_batched_tokens = 512, .cache_groups = std::move(groups)});
}

TEST_CASE("with full attention alone, the longest sequence fills every block") {
  const CacheLayout layout = layout_of({{}});
  CHECK(layout.longest_sequence(10, 4096) == 160);
  CHECK(layout.longest_sequence(10, 100) == 100);
  CHECK(layout.blocks_per_row(100) == 1);
}

TEST_CASE("a window needs its own length and a chunk, however long the sequence") {
  const CacheLayout layout = layout_of({{}, {CacheGroup::Kind::window, 5, 1024}});
  // 1,023 + 512 positions may touch 97 rows, and 1,024 may touch 65.
  CHECK(layout.blocks_for(16'384) == 1024 + 5 * 97);
  CHECK(layout.peak({0, 100, 16'384}) == 1024 + 5 * 65);
  CHECK(layout.blocks_for(160) == 6 * 10);
  CHECK(layout.longest_sequence(1024 + 5 * 97, 1 << 20) == 16'384);
}

TEST_CASE("state takes its blocks before any token fits") {
  const CacheLayout layout = layout_of({{.width = 2}, {CacheGroup::Kind::state, 100}});
  CHECK(layout.longest_sequence(101, 4096) == 0);
  CHECK(layout.longest_sequence(120, 4096) == 160);
  CHECK(layout.blocks_per_row(160) == 12);
}

}  // namespace
}  // namespace troupe
