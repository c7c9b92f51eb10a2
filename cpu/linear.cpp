#include "cpu/linear.hpp"

#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/linear.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

using Bfloat = hwy::bfloat16_t;

constexpr int panel_columns = 2 * lanes;

// A block of activations, the weights in use and those being fetched share the second-level cache,
// which is 512 KiB on the smallest cores that we tune for.
constexpr std::int64_t cache_budget_bytes = 400 << 10;
// Weights are read again for each block of rows. Rather than go below the least, split the inputs.
constexpr int min_block_rows = 48;
constexpr int max_block_rows = 96;
// With split inputs, a task spans this many columns so that it reuses the activations it loads.
constexpr int max_task_columns = 128;
// How far ahead a lone register tile fetches its weights.
constexpr int stream_distance_bytes = 4096;

/// One register tile's walk over a range of inputs.
struct Pass {
  const float* in;
  std::int64_t in_stride;
  const std::byte* weights;
  int depth;
  const std::byte* prefetch;
  std::int64_t prefetch_step;  ///< Bytes for each input.
  float* sums;                 ///< [rows, panel_columns]
  bool resume;                 ///< Go on from `sums` rather than from zero.
};

/// A column of activations that moves to the right. Six row pointers and two offsets reach twelve
/// rows and still fit in x86's registers. The empty asm statements hide how they are related, or
/// g++ would derive each address from the last, and those additions cost 5 to 10% on a busy core.
template <int Height>
class MovingColumn {
 public:
  HWY_INLINE MovingColumn(const float* top, std::int64_t stride) : lower_(pointers * stride) {
#pragma GCC unroll 8
    for (int row = 0; row < pointers; ++row) {
      rows_[row] = top + row * stride;
      asm("" : "+r"(rows_[row]));
    }
  }

  HWY_INLINE float operator[](int row) const {
    return rows_[row % pointers][row < pointers ? upper_ : lower_];
  }

  HWY_INLINE void advance() {
    ++upper_;
    ++lower_;
    if constexpr (Height > pointers) asm("" : "+r"(lower_));
  }

 private:
  static constexpr int pointers = std::min(Height, 6);
  static_assert(Height <= 2 * pointers);

  const float* rows_[pointers];
  std::int64_t upper_ = 0;
  std::int64_t lower_;
};

template <class Weight>
struct Multiply {
  template <int Height>
  static HWY_NOINLINE void run(const Pass& pass) {
    RegisterTile<Height> tile;
    if (pass.resume) tile.read(pass.sums, panel_columns);
    MovingColumn<Height> column(pass.in, pass.in_stride);
    const auto* weights = reinterpret_cast<const Weight*>(pass.weights);
    const std::byte* prefetch = pass.prefetch;
#pragma GCC unroll 2
    for (int input = 0; input < pass.depth; ++input) {
      // With one or two rows there is too little arithmetic to hide even the second-level cache.
      Height <= 2 ? __builtin_prefetch(prefetch) : prefetch_far(prefetch);
      if constexpr (std::is_same_v<Weight, Bfloat>) {
        const auto pairs = hn::Load(ints, reinterpret_cast<const std::int32_t*>(weights));
        tile.add(column, hn::BitCast(floats, hn::ShiftLeft<16>(pairs)),
                 hn::BitCast(floats, pairs & hn::Set(ints, ~0xffff)));
      } else {
        tile.add(column, load(weights), load(weights + lanes));
      }
      column.advance();
      weights += panel_columns;
      prefetch += pass.prefetch_step;
    }
    tile.write(pass.sums, panel_columns);
  }
};

void multiply(DType dtype, int height, const Pass& pass) {
  switch (dtype) {
    case DType::bf16:
      return run_with_height<Multiply<Bfloat>>(height, pass);
    case DType::f16:
      return run_with_height<Multiply<Half>>(height, pass);
    case DType::f32:
      return run_with_height<Multiply<float>>(height, pass);
  }
}

/// x / (1 + 2^-z), arranged so that the power cannot overflow.
HWY_INLINE Vector times_sigmoid(Vector x, Vector z) {
  const Vector power = power_of_two(hn::Neg(hn::Abs(z)));
  return hn::IfThenElse(hn::Lt(z, hn::Zero(floats)), x * power, x) / (splat(1) + power);
}

HWY_INLINE Vector activate(Activation activation, Vector x) {
  if (activation == Activation::none) return x;
  if (activation == Activation::relu) return hn::Max(x, hn::Zero(floats));
  if (activation == Activation::silu) return times_sigmoid(x, x * splat(log2_e));
  // (1 + tanh(u)) / 2 is the sigmoid of 2u, where u = sqrt(2 / pi) * (x + 0.044715 x^3).
  constexpr float slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * std::numbers::log2e;
  return times_sigmoid(x, x * hn::MulAdd(x * x, splat(0.044715F * slope), splat(slope)));
}

/// How a product is cut into tasks, each a block of rows by a run of panels, and how one is done.
class Product {
 public:
  Product(const Rows& in, const PackedMatrix& matrix, const Rows& out)
      : in_(in), matrix_(matrix), out_(out), row_tiles_(divide_up(in.count, tile_rows)) {
    const std::int64_t bytes_per_input = cache_budget_bytes / matrix.inputs;
    const auto rows_that_fit = static_cast<int>((bytes_per_input - 2 * matrix.pair_bytes()) / 4);
    const bool split = row_tiles_ > 1 && rows_that_fit < std::min(in.count, min_block_rows);
    const int block_rows =
        split ? max_block_rows : std::clamp(rows_that_fit, min_block_rows, max_block_rows);
    row_blocks_ = divide_up(row_tiles_, block_rows / tile_rows);
    if (split) {
      const std::int64_t bytes = 4 * std::min(in.count, block_rows) + 2 * matrix.pair_bytes();
      input_blocks_ = static_cast<int>(divide_up(matrix.inputs * bytes, cache_budget_bytes));
    }
    panel_runs_ = divide_up(matrix.num_panels(), split ? max_task_columns / panel_columns : 1);
  }

  int num_tasks() const { return row_blocks_ * panel_runs_; }

  void run(int task) const {
    alignas(cache_line_bytes) float sums[max_block_rows * max_task_columns];
    const Range tiles = Range{0, row_tiles_}.part(task / panel_runs_, row_blocks_);
    const Range panels = Range{0, matrix_.num_panels()}.part(task % panel_runs_, panel_runs_);
    for (int block = 0; block < input_blocks_; ++block) {
      for (int panel = panels.first; panel < panels.end; ++panel) {
        // After the last piece comes the next task, which this thread is the likeliest to take.
        const std::byte* next = panel + 1 < panels.end      ? piece(panel + 1, block)
                                : block + 1 < input_blocks_ ? piece(panels.first, block + 1)
                                                            : piece(panels.end, 0);
        run_piece(tiles, panel, block, next,
                  sums + (panel - panels.first) * max_block_rows * panel_columns);
      }
    }
  }

 private:
  Range inputs_of(int block) const { return Range{0, matrix_.inputs}.part(block, input_blocks_); }

  /// The weights of one panel for one block of inputs.
  const std::byte* piece(int panel, int block) const {
    return matrix_.data + panel * matrix_.panel_bytes() +
           inputs_of(block).first * matrix_.pair_bytes();
  }

  /// The register tiles share out the fetching of `next`, which keeps the memory evenly busy.
  void run_piece(Range tiles, int panel, int block, const std::byte* next, float* sums) const {
    const Range inputs = inputs_of(block);
    const std::byte* weights = piece(panel, block);
    Pass pass{.in_stride = in_.stride,
              .weights = weights,
              .depth = inputs.size(),
              .prefetch = tiles.size() == 1 ? weights + stream_distance_bytes : next,
              .prefetch_step = divide_up(matrix_.pair_bytes(), tiles.size()),
              .sums = sums,
              .resume = block > 0};
    for (int tile = tiles.first; tile < tiles.end; ++tile) {
      const Range rows = Range{0, in_.count}.part(tile, row_tiles_);
      pass.in = in_[rows.first] + inputs.first;
      multiply(matrix_.dtype, rows.size(), pass);
      if (block + 1 == input_blocks_) finish(rows, panel, pass.sums);
      pass.sums += tile_rows * panel_columns;
      pass.prefetch += pass.depth * pass.prefetch_step;
    }
  }

  void finish(Range rows, int panel, const float* sums) const {
    const float* bias = matrix_.bias;
    const Activation activation = matrix_.activation;
    const bool gated = matrix_.gated;
    const Vector left_bias = bias ? load(bias + panel * panel_columns) : splat(0);
    const Vector right_bias = bias ? load(bias + panel * panel_columns + lanes) : splat(0);
    float* out = out_[rows.first] + panel * matrix_.panel_outputs();
    for (int row = 0; row < rows.size(); ++row, sums += panel_columns, out += out_.stride) {
      const Vector left = activate(activation, load(sums) + left_bias);
      const Vector right = load(sums + lanes) + right_bias;
      if (gated) {
        store(left * right, out);
      } else {
        store(left, out);
        store(activate(activation, right), out + lanes);
      }
    }
  }

  Rows in_;
  PackedMatrix matrix_;
  Rows out_;
  int row_tiles_;
  int row_blocks_ = 1;
  int input_blocks_ = 1;
  int panel_runs_ = 1;
};

}  // namespace

void run_product(const Rows& in, const PackedMatrix& matrix, const Rows& out, ThreadPool& pool) {
  const Product product(in, matrix, out);
  pool.run(product.num_tasks(), [&](int task, int) { product.run(task); });
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(run_product);

void linear(const Rows& in, const PackedMatrix& matrix, const Rows& out, ThreadPool& pool) {
  HWY_DYNAMIC_DISPATCH(run_product)(in, matrix, out, pool);
}

}  // namespace troupe::cpu
#endif
