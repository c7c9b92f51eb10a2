// The kernels for quantized matrices, each of which does one thread's task.
#pragma once

#include <cstdint>

#include "cpu/coded/coded_weights.hpp"
#include "cpu/lora/packed_update.hpp"
#include "cpu/runtime/rows.hpp"

namespace troupe::cpu {

using InputWord = std::int32_t;

/// The most panels in a task. They share each load of activations, and are as many streams for the
/// core's prefetcher to follow.
inline constexpr int task_panels = 4;
/// A task's first row is a multiple of this, as it is of the height of any tile.
inline constexpr int task_row_unit = 24;
inline constexpr int max_task_rows = 96;

/// The fastest way to multiply bytes on this CPU, or `floats` if it has none. Codes are wide if
/// they take all of a byte.
Method byte_method(bool is_wide);
int tile_height_of(Method method);

/// `tile` is no higher than the form's.
void prepare_tile(const Rows& tile, const InputForm& form, InputWord* to);

struct CodedTask {
  const Section* section = nullptr;
  const InputWord* in = nullptr;  ///< All rows, in the form of the section's value.
  const InputWord* gate_in = nullptr;
  Rows out;  ///< All rows and all outputs of the matrix.
  Range rows;
  /// It has this panel, and each that is a multiple of the stride further on.
  int first_panel = 0;
  int panel_stride = 1;
  const RowUpdate* updates = nullptr;  ///< Null, or what adapters add to each of all rows.
  int first_vector = 0;                ///< The section's, in the matrix's UpdateShape.
};

void run_coded_task(const CodedTask& task);

/// Adds one output's weights to `sums`, [inputs].
void add_coded_row(CodedWeights weights, int output, float* sums);

}  // namespace troupe::cpu
