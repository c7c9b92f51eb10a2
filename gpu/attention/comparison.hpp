// Tries FlashInfer beside the simple kernel, on a small cache of its own.
#pragma once

#include "gpu/attention/planned_attention.hpp"

namespace troupe::cuda {

/// Takes the shape, the types and the block size of `layer`. Throws if the two differ.
void compare_attention_kernels(const PagedLayer& layer, const AttentionRoom& room, Queue& queue);

}  // namespace troupe::cuda
