// Which files hold a checkpoint's weights, for both the loader and the downloader.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/checkpoint/model_folder.hpp"

namespace troupe {

inline constexpr std::string_view single_weights_file = "model.safetensors";
inline constexpr std::string_view weights_index_file = "model.safetensors.index.json";
inline constexpr const char* modelopt_config_file = "hf_quant_config.json";
inline constexpr const char* adapter_config_file = "adapter_config.json";

inline constexpr std::string_view pickle_advice =
    "Pickled weights (pytorch_model.bin) are not supported. To convert them, load the model with "
    "transformers and call save_pretrained(), which writes safetensors";

/// The files that an index lists, each once. A name that could lead out of the model's folder, or
/// that has control characters, is a SetupError.
std::vector<std::string> list_weight_files(std::string_view index_json);

/// Whether it is named like model-00001-of-00003.safetensors, with no folder or control character.
bool is_numbered_shard(std::string_view name);
/// A shard that the numbers of those among `names` call for, and that is not among them.
std::optional<std::string> find_missing_shard(const std::vector<std::string>& names);

/// The folder's own .safetensors files, sorted. Mistral's second copy of the weights is left out.
std::vector<std::string> list_safetensors(const std::filesystem::path& folder);

/// Throws a SetupError if the folder has a PEFT adapter, which nothing here would apply.
void require_no_adapter(const ModelFolder& folder);

/// model.safetensors, or the shards that the index lists, or failing both every .safetensors file.
/// Throws SetupError.
std::vector<std::string> find_weight_files(const ModelFolder& folder);

}  // namespace troupe
