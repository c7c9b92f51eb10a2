#include "cpu/matmul/linear.hpp"

#include <algorithm>

#include "core/support/check.hpp"
#include "cpu/matmul/hadamard.hpp"
#include "cpu/matmul/quantize.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/linear.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matmul/multiply_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::cpu::HWY_NAMESPACE {
namespace {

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

/// x / (1 + 2^-z), arranged so that the power cannot overflow.
HWY_INLINE Vector times_sigmoid(Vector x, Vector z) {
  const Vector power = power_of_two(hn::Neg(hn::Abs(z)));
  return hn::IfThenElse(hn::Lt(z, hn::Zero(floats)), x * power, x) / (splat(1) + power);
}

HWY_INLINE Vector activate(Activation activation, Vector x) {
  if (activation == Activation::none) return x;
  // A maximum would turn NaN into 0.
  if (activation == Activation::relu) return hn::IfThenZeroElse(hn::Le(x, hn::Zero(floats)), x);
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
    const std::int64_t in_bytes = slice_words() * sizeof(float);
    const std::int64_t spare_bytes =
        cache_budget_bytes / matrix.num_slices() - 2 * matrix.slice_bytes();
    const auto rows_that_fit = static_cast<int>(spare_bytes / in_bytes);
    const bool split = row_tiles_ > 1 && rows_that_fit < std::min(in.count, min_block_rows);
    const int block_rows =
        split ? max_block_rows : std::clamp(rows_that_fit, min_block_rows, max_block_rows);
    row_blocks_ = divide_up(row_tiles_, block_rows / tile_rows);
    if (split) {
      const std::int64_t bytes =
          in_bytes * std::min(in.count, block_rows) + 2 * matrix.slice_bytes();
      input_blocks_ = static_cast<int>(divide_up(matrix.num_slices() * bytes, cache_budget_bytes));
    }
    panel_runs_ = divide_up(matrix.num_panels(), split ? max_task_columns / pair_lanes : 1);
  }

  int num_tasks() const { return row_blocks_ * panel_runs_; }

  /// For a lone row, in place of tasks. A thread's share of the panels is cut into streams, and
  /// each turn takes the next panel of every stream.
  void run_lone_row(ThreadPool& pool) const {
    const Range panels{0, matrix_.num_panels()};
    const int turns = divide_up(panels.size(), pool.size() * row_streams);
    pool.run(pool.size() * turns, [&](int task, int) {
      run_turn(panels.part(task / turns, pool.size()), task % turns);
    });
  }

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
                  sums + (panel - panels.first) * max_block_rows * pair_lanes);
      }
    }
  }

 private:
  /// The words of a row that meet one slice of a panel.
  int slice_words() const {
    if (matrix_.encoding == Encoding::rotated) return rotated_group_words;
    return divide_up(matrix_.slice_inputs(), 2);
  }

  Range slices_of(int block) const {
    return Range{0, matrix_.num_slices()}.part(block, input_blocks_);
  }

  /// The weights of one panel for one block of inputs.
  const std::byte* piece(int panel, int block) const {
    return matrix_.data + panel * matrix_.panel_bytes() +
           slices_of(block).first * matrix_.slice_bytes();
  }

  void run_turn(Range share, int turn) const {
    int panels[row_streams];
    int count = 0;
    for (int index = 0; index < row_streams; ++index) {
      const Range stream = share.part(index, row_streams);
      if (turn < stream.size()) panels[count++] = stream.first + turn;
    }
    if (count == 0) return;
    alignas(cache_line_bytes) float sums[row_streams * pair_lanes];
    Pass pass{.in = in_[0], .depth = matrix_.num_slices(), .sums = sums};
    // A stream that has ended shadows another, which costs no traffic.
    for (int index = 0; index < row_streams; ++index)
      pass.weights[index] = piece(panels[index % count], 0);
    multiply_lone_row(matrix_, pass);
    for (int index = 0; index < count; ++index)
      finish({0, 1}, panels[index], sums + index * pair_lanes);
  }

  /// The register tiles share out the fetching of `next`, which keeps the memory evenly busy.
  void run_piece(Range tiles, int panel, int block, const std::byte* next, float* sums) const {
    const Range slices = slices_of(block);
    const std::byte* weights = piece(panel, block);
    Pass pass{.in_stride = in_.stride,
              .weights = {weights},
              .depth = slices.size(),
              .prefetch = tiles.size() == 1 ? weights + stream_distance_bytes : next,
              .prefetch_step = divide_up(matrix_.slice_bytes(), tiles.size()),
              .sums = sums,
              .resume = block > 0};
    for (int tile = tiles.first; tile < tiles.end; ++tile) {
      const Range rows = Range{0, in_.count}.part(tile, row_tiles_);
      pass.in = in_[rows.first] + slices.first * slice_words();
      for (int row = rows.first; row < rows.end; ++row) {
        __builtin_prefetch(out_[row] + panel * matrix_.panel_outputs(), /*rw=*/1);
      }
      multiply_tile(matrix_, rows.size(), pass);
      if (block + 1 == input_blocks_) finish(rows, panel, pass.sums);
      pass.sums += tile_rows * pair_lanes;
      pass.prefetch += pass.depth * pass.prefetch_step;
    }
  }

  void finish(Range rows, int panel, const float* sums) const {
    const float* bias = matrix_.bias;
    const Activation activation = matrix_.activation;
    const bool gated = matrix_.gated;
    const bool scaled = matrix_.encoding == Encoding::int8;
    const Vector left_bias = bias ? load(bias + panel * pair_lanes) : splat(0);
    const Vector right_bias = bias ? load(bias + panel * pair_lanes + lanes) : splat(0);
    float* out = out_[rows.first] + panel * matrix_.panel_outputs();
    for (int row = 0; row < rows.size(); ++row, sums += pair_lanes, out += out_.stride) {
      const Vector scale = splat(scaled ? in_[rows.first + row][in_.width] : 1);
      const Vector left = activate(activation, hn::MulAdd(load(sums), scale, left_bias));
      const Vector right = hn::MulAdd(load(sums + lanes), scale, right_bias);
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
  if (in.count == 1) return product.run_lone_row(pool);
  pool.run(product.num_tasks(), [&](int task, int) { product.run(task); });
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

namespace {

HWY_EXPORT(run_product);

static_assert(rotated_group_words <= quantized_words(group_inputs), "one buffer serves them all");

std::int64_t quantized_stride(int width) {
  return Rows::stride_for(quantized_words(width));
}

}  // namespace

void Linear::reserve(int rows, int width) {
  const std::int64_t bytes = rows * quantized_stride(width) * sizeof(float);
  if (bytes > quantized_.size()) quantized_ = Mapping(bytes, Pages::huge);
  const std::int64_t row_bytes = Rows::stride_for(width) * sizeof(float);
  if (row_bytes > scaled_row_.size()) scaled_row_ = Mapping(row_bytes, Pages::small);
}

void Linear::run(const Rows& in, const PackedMatrix& matrix, const Rows& out) {
  const Rows words = matrix.encoding == Encoding::plain ? in : quantize(in, matrix);
  HWY_DYNAMIC_DISPATCH(run_product)(words, matrix, out, pool_);
}

Rows Linear::quantize(const Rows& in, const PackedMatrix& matrix) {
  const Encoding encoding = matrix.encoding;
  const Rows words{quantized_.data<float>(), in.count, quantized_words(in.width),
                   quantized_stride(in.width)};
  TROUPE_CHECK(words.count * words.stride * std::int64_t{sizeof(float)} <= quantized_.size());
  const auto convert = encoding == Encoding::int8      ? quantize_row
                       : encoding == Encoding::rotated ? rotate_row
                                                       : round_row_to_bf16;
  if (matrix.inverse_gains == nullptr) {
    pool_.for_each_row(in.count, [&](int row) { convert(in[row], in.width, words[row]); });
    return words;
  }
  // Only the output head has gains. Beside its product, this is too little work to share out.
  auto* scaled = scaled_row_.data<float>();
  for (int row = 0; row < in.count; ++row) {
    for (int at = 0; at < in.width; ++at) scaled[at] = in[row][at] * matrix.inverse_gains[at];
    convert(scaled, in.width, words[row]);
  }
  return words;
}

}  // namespace troupe::cpu
#endif
