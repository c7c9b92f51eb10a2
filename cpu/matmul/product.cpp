#include "cpu/matmul/product.hpp"

#include <algorithm>

#include "cpu/matmul/hadamard.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/matmul/product.cpp"
#include <hwy/foreach_target.h>

#include "cpu/lora/expand_inl.hpp"
#include "cpu/matmul/multiply_inl.hpp"
#include "cpu/runtime/activation_inl.hpp"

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

/// How a product is cut into tasks, each a block of rows by a run of panels, and how one is done.
class Tasks {
 public:
  explicit Tasks(const Product& product)
      : in_(product.in),
        matrix_(*product.matrix),
        out_(product.out),
        updates_(product.updates),
        row_tiles_(divide_up(in_.count, tile_rows)) {
    const Rows& in = product.in;
    const PackedMatrix& matrix = *product.matrix;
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

  /// Among other products, a lone row's tasks are the turns of one share of all its panels.
  int num_tasks_among_others() const {
    return in_.count == 1 ? divide_up(matrix_.num_panels(), row_streams) : num_tasks();
  }

  void run_among_others(int task) const {
    in_.count == 1 ? run_turn({0, matrix_.num_panels()}, task) : run(task);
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
    const RowUpdate* updates = updates_;
    const Activation activation = matrix_.activation;
    const bool gated = matrix_.gated;
    const bool scaled = matrix_.encoding == Encoding::int8;
    const Vector left_bias = bias ? load(bias + panel * pair_lanes) : splat(0);
    const Vector right_bias = bias ? load(bias + panel * pair_lanes + lanes) : splat(0);
    const float limit = matrix_.limit;
    const int first = panel * matrix_.panel_outputs();
    const int columns = out_.width - first;
    float* out = out_[rows.first] + first;
    for (int row = 0; row < rows.size(); ++row, sums += pair_lanes, out += out_.stride) {
      const Vector scale = splat(scaled ? in_[rows.first + row][in_.width] : 1);
      Vector left = hn::MulAdd(load(sums), scale, left_bias);
      Vector right = hn::MulAdd(load(sums + lanes), scale, right_bias);
      if (updates != nullptr) {
        left = with_update(left, updates[rows.first + row], 2 * panel);
        right = with_update(right, updates[rows.first + row], 2 * panel + 1);
      }
      if (!gated) {
        store_first(activate(activation, limit, left), columns, out);
        store_first(activate(activation, limit, right), columns - lanes, out + lanes);
      } else if (activation == Activation::clamped_silu) {
        store_first(clamped_silu(left, right, limit, matrix_.slope), columns, out);
      } else {
        store_first(activate(activation, limit, left) * right, columns, out);
      }
    }
  }

  Rows in_;
  PackedMatrix matrix_;
  Rows out_;
  const RowUpdate* updates_;
  int row_tiles_;
  int row_blocks_ = 1;
  int input_blocks_ = 1;
  int panel_runs_ = 1;
};

}  // namespace

void run_one(const Product& product, ThreadPool& pool) {
  const Tasks tasks(product);
  if (product.in.count == 1) return tasks.run_lone_row(pool);
  pool.run(tasks.num_tasks(), [&](int task, int) { tasks.run(task); });
}

void run_many(std::span<const Product> products, std::span<int> task_ends, ThreadPool& pool) {
  int count = 0;
  for (std::size_t index = 0; index < products.size(); ++index)
    task_ends[index] = count += Tasks(products[index]).num_tasks_among_others();
  pool.run(count, [&](int task, int) {
    const auto index = std::ranges::upper_bound(task_ends, task) - task_ends.begin();
    Tasks(products[index]).run_among_others(task - (index == 0 ? 0 : task_ends[index - 1]));
  });
}

}  // namespace troupe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::cpu {

HWY_EXPORT(run_one);
HWY_EXPORT(run_many);

void run_product(const Product& product, ThreadPool& pool) {
  HWY_DYNAMIC_DISPATCH(run_one)(product, pool);
}

void run_products(std::span<const Product> products, std::span<int> task_ends, ThreadPool& pool) {
  HWY_DYNAMIC_DISPATCH(run_many)(products, task_ends, pool);
}

}  // namespace troupe::cpu
#endif
