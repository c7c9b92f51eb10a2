// The order in which a matrix's kernel finishes its outputs, which an adapter's update follows.
#pragma once

#include "cpu/lora/packed_update.hpp"
#include "cpu/matmul/packed_matrix.hpp"

namespace troupe::cpu {

/// With a gate, each vector of the gate comes just before that of the same outputs.
UpdateShape update_shape_of(const PackedMatrix& matrix);

}  // namespace troupe::cpu
