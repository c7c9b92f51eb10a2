// The fast path of attention. It takes the same plans as the simple kernel.
#pragma once

#include "gpu/kernels/attention_kernels.hpp"

namespace troupe::cuda {

struct FlashInferArgs {
  AttendArgs attend;
};

/// Never, in a build without the library.
bool has_flashinfer_kernel(const PagedLayer& layer);

/// Lets the layer's kernel have its shared memory on the current GPU.
TaskCapacity prepare_flashinfer(const PagedLayer& layer);

void enqueue(const FlashInferArgs& args, cudaStream_t stream);

}  // namespace troupe::cuda
