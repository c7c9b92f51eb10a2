// The folder that holds a model's files, whether the user's own or a snapshot in the hub cache.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/device/tensor.hpp"

namespace troupe {

class File;
class Weights;

/// A model in a format whose file holds all that a folder would. For one thread at a time.
class PackedModel {
 public:
  PackedModel() = default;
  PackedModel(const PackedModel&) = delete;
  PackedModel& operator=(const PackedModel&) = delete;
  virtual ~PackedModel() = default;

  virtual bool contains(std::string_view name) const = 0;
  /// What the folder's file would hold, for a name that it contains.
  virtual std::string read(std::string_view name) const = 0;
  /// Without `convert_to`, plain matrices keep their type.
  virtual std::unique_ptr<Weights> open_weights(std::optional<DType> convert_to) const = 0;
  /// Those that the weights are read from, which are open already.
  virtual std::vector<std::shared_ptr<const File>> weight_files() const = 0;
};

class ModelFolder {
 public:
  /// Throws SetupError unless `path` is a folder.
  explicit ModelFolder(std::filesystem::path path);
  /// The file at `path` stands for the folder.
  ModelFolder(std::filesystem::path path, std::shared_ptr<const PackedModel> packed);

  const std::filesystem::path& path() const { return path_; }
  /// Null for a real folder.
  const PackedModel* packed() const { return packed_.get(); }

  /// True for a dangling link too, so that reading reports the damage.
  bool contains(std::string_view name) const;
  /// Throws a SetupError that names the file.
  std::string read(std::string_view name) const;
  std::optional<std::string> read_if_present(std::string_view name) const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<const PackedModel> packed_;
};

}  // namespace troupe
