// Moves the size of unusually large inputs into their weights, before both are rounded.
//
// A weight's rounding error is multiplied by its input. GPT-2's last norm makes a few inputs of the
// output head hundreds of times the rest, and their errors alone would swamp the logits. A weight
// that is multiplied by a gain, while its input is divided by it, is rounded that much more finely.
// The rest of its group becomes coarser, so the best gain is the square root of the input's size.
#pragma once

#include <span>
#include <vector>

namespace troupe::cpu {

/// A power of two for each input, given how large each tends to be. Empty if all would be 1.
std::vector<float> input_gains(std::span<const float> sizes);

}  // namespace troupe::cpu
