// Rotates queries and keys by their positions.
#pragma once

namespace troupe::cpu {

/// Rotates `count` consecutive heads in place. `rotation` is from `compute_rotation`.
void rotate_heads(float* heads, int count, int head_size, const float* rotation, int frequencies);

}  // namespace troupe::cpu
