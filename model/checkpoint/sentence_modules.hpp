// The list of modules that sentence-transformers saves, for both the loader and the downloader.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace troupe {

inline constexpr const char* modules_file = "modules.json";
inline constexpr const char* sentence_limits_file = "sentence_bert_config.json";
inline constexpr const char* sentence_settings_file = "config_sentence_transformers.json";

struct SentenceModule {
  /// For one of the library's own, its class alone, such as "Pooling". Else the whole name.
  std::string type;
  std::string folder;  ///< Within the model's; empty for the model's own.

  std::string file(std::string_view name) const {
    return (folder.empty() ? "" : folder + '/') + std::string(name);
  }
};

/// In the order in which they run. A folder that could lead out of the model's is a SetupError.
std::vector<SentenceModule> parse_sentence_modules(std::string_view modules_json);

/// The files that loading them reads, beside those of the transformer.
std::vector<std::string> list_module_files(const std::vector<SentenceModule>& modules,
                                           bool with_weights);

}  // namespace troupe
