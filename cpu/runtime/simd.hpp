// Which instruction set the kernels run with on this machine.
#pragma once

#include <string_view>

namespace troupe::cpu {

/// "AVX-512", "AVX2", "NEON" or "portable".
std::string_view instruction_set();

/// The floats in one of its vectors.
int vector_lanes();

/// The fused dot products of narrow types that the kernels in use have.
struct DotProducts {
  bool bytes = false;  ///< AVX-512 with VNNI.
  bool bf16 = false;   ///< AVX-512 with its BF16 extension.
};

DotProducts dot_products();

/// Whether the kernels in use are NEON's, on a CPU that has its dot products of bytes.
bool has_neon_dot_products();

}  // namespace troupe::cpu
