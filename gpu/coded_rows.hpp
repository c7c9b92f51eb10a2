// Brings the rows of a view to the GPU's packed layout, on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "gpu/kernels/coded_kernels.hpp"
#include "model/device/tensor.hpp"

namespace troupe::cuda {

/// All but its addresses and its first output. The view may be one of floats.
CodedPiece describe_piece(const TensorView& view);

/// What `CodedPiece::columns` holds, in whole packs, or nothing.
std::vector<std::int32_t> stored_columns(const TensorView& view);

// These two throw a SetupError if a code stands for a weight that `dtype` does not hold.

/// Any number of threads may pack slices of one view.
std::vector<std::byte> pack_rows(const TensorView& view, DType dtype);
void write_float_row(const TensorView& view, std::int64_t row, DType dtype, std::byte* to);

}  // namespace troupe::cuda
