// Which instruction set the kernels run with on this machine.
#pragma once

#include <string_view>

namespace troupe::cpu {

/// "AVX-512", "AVX2", "NEON" or "portable".
std::string_view instruction_set();

/// The floats in one of its vectors.
int vector_lanes();

/// Whether the kernels in use have fused dot products of integers: AVX-512 with VNNI.
bool has_vnni();

/// Whether the kernels in use have dot products of bf16 pairs: AVX-512 with its BF16 extension.
bool has_bf16_dot();

}  // namespace troupe::cpu
