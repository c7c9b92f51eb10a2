// The machine instructions behind gpu/kernels/ptx.cuh, for the threads of a running grid.
#pragma once

#include <array>
#include <source_location>

#include "model/device/tensor.hpp"

namespace troupe::shim {

unsigned pack_pair(DType dtype, std::array<float, 2> values);
unsigned multiply_add_pairs(DType dtype, unsigned a, unsigned b, unsigned c);
/// A tie goes to the even code, and a value that is too large to 448.
unsigned nearest_e4m3(float value);

/// mma.m16n8k16. In the fast products, the fault "mma" makes it skip an input, and "mma_crash" fail
/// the GPU.
void multiply_add_tile(DType dtype, float* sums, std::array<unsigned, 4> a,
                       std::array<unsigned, 2> b, std::source_location site);

/// ldmatrix.m8n8.x4
std::array<unsigned, 4> load_tiles(const void* row, bool transposes, std::source_location site);

/// cp.async of 16 bytes, or of zeros for a null `from`. `to` is poison until the thread's next
/// `finish_copies`, so both an early reader and a late one show.
void start_copy(void* to, const void* from, std::source_location site);
void finish_copies();

}  // namespace troupe::shim
