// The environment variables that huggingface_hub reads, with its defaults.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace troupe {

struct HubSettings {
  std::string endpoint;  ///< Without a final slash.
  std::filesystem::path cache_dir;
  std::string token;      ///< Empty for none.
  std::string ca_bundle;  ///< Empty for the system's.
  bool offline = false;
  bool uses_links = true;
  bool show_progress = true;
  std::chrono::seconds metadata_timeout{};  ///< For a whole answer.
  std::chrono::seconds download_timeout{};  ///< For a silence.
};

HubSettings read_hub_settings();

}  // namespace troupe
