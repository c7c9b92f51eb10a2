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

/// A `token` that is not empty stands for the environment's.
HubSettings read_hub_settings(const std::string& token = {});

/// The token goes only to the endpoint's scheme, host and port, and to Hugging Face's own hub,
/// to which a mirror may redirect.
bool may_have_token(const std::string& url, const std::string& endpoint);

}  // namespace troupe
