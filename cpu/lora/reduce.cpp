#include "cpu/lora/reduce.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/lora/reduce.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

/// Each row takes a register for its address, since the rows may lie anywhere.
constexpr int max_height = 6;

struct ReduceTile {
  template <int Height>
  struct Column {
    const float* rows[Height];
    int input = 0;

    HWY_INLINE float operator[](int row) const { return rows[row][input]; }
  };

  template <int Height>
  static HWY_NOINLINE void run(const Rows& in, const int* rows, const float* weights,
                               const Rows& out) {
    Column<Height> column;
#pragma GCC unroll 8
    for (int row = 0; row < Height; ++row) column.rows[row] = in[rows[row]];
    RegisterTile<Height> tile;
    for (const int end = in.width; column.input < end; ++column.input, weights += pair_lanes) {
      __builtin_prefetch(weights + 512);
      tile.add(column, load(weights), load(weights + lanes));
    }
#pragma GCC unroll 8
    for (int row = 0; row < Height; ++row) tile.write_row(row, out[rows[row]]);
  }
};

}  // namespace

void reduce(const Rows& in, std::span<const int> rows, const PackedUpdate& update,
            const Rows& out) {
  const Range all{0, static_cast<int>(rows.size())};
  const int tiles = divide_up(all.size(), max_height);
  for (int panel = 0; panel < update.num_panels; ++panel) {
    const float* weights = update.a + std::int64_t{panel} * in.width * pair_lanes;
    for (int tile = 0; tile < tiles; ++tile) {
      const Range part = all.part(tile, tiles);
      run_with_height<ReduceTile, max_height>(part.size(), in, rows.data() + part.first, weights,
                                              out.columns(panel * pair_lanes, pair_lanes));
    }
  }
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(reduce);

void reduce_rows(const Rows& in, std::span<const int> rows, const PackedUpdate& update,
                 const Rows& out) {
  HWY_DYNAMIC_DISPATCH(reduce)(in, rows, update, out);
}

}  // namespace troupe::cpu
#endif
