// Which files hold a checkpoint's weights, for both the loader and the downloader.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace troupe {

inline constexpr std::string_view single_weights_file = "model.safetensors";
inline constexpr std::string_view weights_index_file = "model.safetensors.index.json";

inline constexpr std::string_view pickle_advice =
    "Pickled weights (pytorch_model.bin) are not supported. To convert them, load the model with "
    "transformers and call save_pretrained(), which writes safetensors";

/// The files that an index lists, each once. A name that could lead out of the model's folder, or
/// that has control characters, is a SetupError.
std::vector<std::string> list_weight_files(std::string_view index_json);

}  // namespace troupe
