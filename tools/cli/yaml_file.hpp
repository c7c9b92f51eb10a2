// Reads the YAML files that flags name.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <yaml-cpp/yaml.h>

#include "model/checkpoint/text_file.hpp"

namespace troupe {

/// Those that are not empty. Throws SetupError, or a YAML::Exception that may quote the file.
inline std::vector<YAML::Node> read_yaml_documents(const std::string& path) {
  std::string text = read_text_file(path);
  // yaml-cpp ends no line at a lone carriage return, so a first comment would swallow the file.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::vector<YAML::Node> documents;
  for (const YAML::Node& document : YAML::LoadAll(text)) {
    if (!document.IsNull()) documents.push_back(document);
  }
  return documents;
}

}  // namespace troupe
