// Quantizes float matrices as a device reads them, for --quantization int4.
#pragma once

#include <memory>
#include <vector>

#include "model/device/codec.hpp"
#include "model/device/device.hpp"

namespace troupe {

/// Puts a quantized view in place of each float piece of `spec`, unless the matrix is exact. It has
/// 4 bits for each weight and a bf16 scale for each 32. The output head, which is the matrix with
/// `input_sizes`, gets 6 bits. The views last as long as the result and the floats behind them.
[[nodiscard]] std::vector<std::unique_ptr<CodedMatrix>> round_to_int4(MatrixSpec& spec);

}  // namespace troupe
