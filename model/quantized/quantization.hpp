// What a checkpoint's settings say of its quantization, and its weights as they then are.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/checkpoint/weights.hpp"
#include "model/quantized/format.hpp"

namespace troupe {

struct Quantization {
  std::string method;           ///< As `--quantization` names it. Empty if there is none.
  std::vector<Format> formats;  ///< Any matrix may be in any of them, or in none.
};

/// From config.json, or failing that from the text of hf_quant_config.json. A method or a setting
/// that is not implemented is a SetupError.
Quantization read_quantization(std::string_view config_json,
                               const std::optional<std::string>& modelopt_json = std::nullopt);

/// The values of `--quantization` that only say how a checkpoint is stored.
std::vector<std::string_view> quantization_method_names();
/// One of those, or another name that vLLM has for one.
bool names_quantization_method(std::string_view flag);
/// Throws a SetupError if `flag` names a method, and the checkpoint is stored otherwise.
void require_quantization_method(const Quantization& quantization, std::string_view flag);

/// As `open_safetensors`, but a quantized matrix appears as one tensor, under the name that it
/// would have had. `dtype` is the model's, to which one is widened where that is needed.
std::unique_ptr<Weights> open_quantized_safetensors(const ModelFolder& folder,
                                                    const Quantization& quantization, DType dtype,
                                                    std::optional<DType> convert_to);

}  // namespace troupe
