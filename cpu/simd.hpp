// Which instruction set the kernels run with on this machine.
#pragma once

#include <string_view>

namespace troupe::cpu {

/// "AVX-512", "AVX2", "NEON" or "portable".
std::string_view instruction_set();

/// The floats in one of its vectors.
int vector_lanes();

/// Whether AVX-512 comes with its instructions for integer dot products.
bool has_vnni();

/// Whether the kernels in use have dot products of bf16 pairs: AVX-512 with its BF16 extension.
bool has_bf16_dot();

}  // namespace troupe::cpu
