#include "cpu/norm/average.hpp"

#include <algorithm>

#include "core/support/check.hpp"
#include "cpu/norm/combine.hpp"

namespace troupe::cpu {

void average_rows(const Rows& in, std::span<const RowRun> runs, const Rows& out, ThreadPool& pool) {
  TROUPE_CHECK(out.count == std::ssize(runs) && out.width == in.width && out.data != in.data);
  for (const RowRun run : runs)
    TROUPE_CHECK(run.first >= 0 && run.count > 0 && run.count <= in.count - run.first);
  pool.for_each_row(out.count, [&](int index) {
    const auto [first, count] = runs[index];
    float* sums = out[index];
    std::copy_n(in[first], in.width, sums);
    for (int row = first + 1; row < first + count; ++row)
      add_weighted_row(sums, in[row], 1, in.width);
    const float share = 1.0F / count;
    combine_row(sums, &share, /*is_single=*/true, Combination::Kind::multiply, in.width);
  });
}

}  // namespace troupe::cpu
