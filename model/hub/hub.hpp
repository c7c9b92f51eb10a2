// Finds a model's files: in a folder, in the Hugging Face cache, or by downloading them into it.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

#include "model/checkpoint/model_folder.hpp"

namespace troupe {

struct HubOptions {
  std::string revision = "main";    ///< A branch, a tag or a commit.
  std::filesystem::path cache_dir;  ///< Empty takes it from the environment.
  bool weights = true;              ///< False fetches the config and tokenizer files only.
  bool gguf = false;                ///< Looks for a GGUF model even where the name does not say so.
  /// How to pass the time before a request is tried again. Unset, the thread sleeps.
  std::function<void(std::chrono::seconds)> wait;
  std::string token;  ///< Empty takes it from the environment.
};

/// A model that is wholly cached is used as it is, without asking the hub for a newer one.
/// Throws a SetupError that names the cause.
ModelFolder locate_model(const std::string& folder_or_hub_name, const HubOptions& options);

}  // namespace troupe
