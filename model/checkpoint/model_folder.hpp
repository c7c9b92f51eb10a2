// The folder that holds a model's files, whether the user's own or a snapshot in the hub cache.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace troupe {

class ModelFolder {
 public:
  /// Throws SetupError unless `path` is a folder.
  explicit ModelFolder(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }

  /// True for a dangling link too, so that reading reports the damage.
  bool contains(std::string_view name) const;
  /// Throws a SetupError that names the file.
  std::string read(std::string_view name) const;
  std::optional<std::string> read_if_present(std::string_view name) const;

 private:
  std::filesystem::path path_;
};

}  // namespace troupe
