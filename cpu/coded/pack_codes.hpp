// Packs a matrix that has quantized pieces.
#pragma once

#include "cpu/coded/coded_weights.hpp"
#include "cpu/runtime/memory.hpp"
#include "cpu/runtime/memory_budget.hpp"
#include "cpu/runtime/thread_pool.hpp"

namespace troupe::cpu {

bool has_codes(const MatrixSpec& spec);

/// With `byte_activations`, integer and table codes meet bytes if this CPU multiplies those, unless
/// the matrix is exact. Pieces that are floats keep their type.
CodedWeights pack_codes(const MatrixSpec& spec, bool byte_activations, MemoryBudget& budget,
                        Arena& arena, ThreadPool& pool);

}  // namespace troupe::cpu
